from contextlib import ExitStack

import pytest

from faithful_agent.tools.phone import adb, capture
from tests.adb import Android, Daemon, adb_server


@pytest.fixture(scope="session")
def port(tmp_path_factory):
    with adb_server(tmp_path_factory.mktemp("adb")) as port:
        yield port


@pytest.fixture
def plug(port, monkeypatch, tmp_path_factory):
    """Points the product at the tests' own adb server, and gives a function that plugs a stand-in into it."""
    monkeypatch.setenv("ANDROID_ADB_SERVER_HOST", "127.0.0.1")
    monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(port))
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    monkeypatch.setattr(adb, "_SETTLING", 0)
    monkeypatch.setattr(capture, "_PAUSE", 0)
    with ExitStack() as plugged:

        def plug(**daemon):
            android = Android(tmp_path_factory.mktemp("android"))
            android.serial = plugged.enter_context(Daemon(android, **daemon).plugged_into(port)).serial
            return android

        yield plug
