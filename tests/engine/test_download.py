"""The real hub client against a hub on loopback, whose line breaks under the weights."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from faithful_agent.engine.tiny import build_tiny
from tests.builders import ROOT
from tests.servers import scripted


def test_a_cut_download_is_named_and_the_next_try_ends_it(tmp_path):
    for part in build_tiny("tiny-random"):
        part.save_pretrained(tmp_path / "model")
    files = {file.name: file.read_bytes() for file in (tmp_path / "model").iterdir()}
    mended = threading.Event()

    def hub(exchange):
        name, headers = exchange.path.rpartition("/")[2], {"X-Repo-Commit": "c0ffee00" * 5}
        if name not in files:
            return exchange.reply(b"", 404, headers | {"X-Error-Code": "EntryNotFound"})
        start = int(exchange.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        is_cut = exchange.command == "HEAD" or (name == "model.safetensors" and not mended.is_set())
        headers["ETag"] = hashlib.sha256(files[name]).hexdigest()
        return exchange.reply(files[name][start:], 206 if start else 200, headers, cut_at=0 if is_cut else None)

    def act(address):
        command = [Path(sys.executable).with_name("faithful-agent"), "act", "--model", "team/model", "--goal", "Go"]
        settings = {"HF_ENDPOINT": address, "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "0"}
        return subprocess.run(
            [*command, "--screenshot", ROOT / "docs" / "screen.png"],
            cwd=tmp_path,
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )

    with scripted(hub) as address:
        cut = act(address)
        mended.set()
        whole = act(address)

    assert cut.returncode
    assert "Check your network" in cut.stderr
    assert "Traceback" not in cut.stderr
    assert whole.returncode == 0, whole.stderr
    assert "thought" in json.loads(whole.stdout)
