"""A real adb server of the tests' own, and a stand-in for a phone that speaks adb's wire protocol to it."""

import os
import re
import shutil
import socket
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from PIL import Image

from faithful_agent.core.actions import Action
from faithful_agent.core.geometry import Point
from faithful_agent.core.store.screenshots import decode, encode
from faithful_agent.data.demo.phone import APPS, SIZE
from faithful_agent.tools.phone.device import DemoPhone
from tests.smoke import eventually, free_port

SHELL_SYNTAX = """it's "a b"; echo x > ran; $(echo x > ran) `echo x > ran` && $HOME * \\ 100%s % s #"""

_HEADER = struct.Struct("<4s5I")  # command, two arguments, length, checksum, and the command's complement
_VERSION = 0x01000001  # the first without checksums
_MOST_BYTES = 4096  # in a message, so that a screenshot takes several
_STDOUT, _STDERR, _EXIT = 1, 2, 3
_PROGRAMS = ("am", "cat", "cmd", "dumpsys", "input", "rm", "screencap", "sleep", "uiautomator", "wm")
_BUTTONS = {"KEYCODE_BACK": "Back", "KEYCODE_HOME": "Home"}


@contextmanager
def adb_server(home):
    """Gives its port. It looks for no device by itself: not on USB, by mDNS or on the emulators' ports."""
    if not (adb := shutil.which("adb")):
        pytest.skip("adb is not installed")
    port = free_port()
    environment = {"HOME": home, "TMPDIR": home, "ADB_USB": "0", "ADB_MDNS": "0", "ADB_EMU": "0"}
    with (home / "server.log").open("wb") as log:
        server = subprocess.Popen([adb, "-P", str(port), "server", "nodaemon"], env=environment, stdout=log, stderr=log)

    def answers():
        assert server.poll() is None, (home / "server.log").read_text()
        with suppress(OSError):
            return ask_server(port, "host:version")

    try:
        eventually(answers, seconds=60, pause=0.05)
        yield port
    finally:
        server.kill()
        server.wait()


def ask_server(port, request):
    with socket.create_connection(("127.0.0.1", port), 30) as connection, connection.makefile("rb") as reply:
        connection.sendall(f"{len(request):04x}{request}".encode())
        reply.read(4)
        return reply.read(int(reply.read(4), 16)).decode()


class Android:
    """The demo phone behind Android's programs. A real POSIX shell parses each command line, in `folder`.

    The programs are functions of that shell that only report their arguments, and it can find no others.
    """

    def __init__(self, folder):
        self.folder = folder
        self.demo = DemoPhone()
        self.calls, self.typed, self.files = [], "", {}
        self.apps = [f"com.example.{app.lower()}/.Main$Icon" for app in APPS]
        self.faults = set()
        self.before_call = lambda call: None

    @property
    def inputs(self):
        return [" ".join(call[1:]) for call in self.calls if call[0] == "input"]

    def run(self, line):
        if "cable pulled" in self.faults:
            raise ConnectionError
        functions = "".join(f"{name}() {{ printf '%s\\0' {name} \"$@\" '\1'; }}\n" for name in _PROGRAMS)
        shell = ["/bin/sh", "-c", functions + line]
        parsed = subprocess.run(shell, cwd=self.folder, env={"PATH": os.devnull}, capture_output=True, timeout=30)
        code, stdout, stderr = parsed.returncode, b"", parsed.stderr
        for call in (each.split("\0")[:-1] for each in parsed.stdout.decode().split("\1\0")[:-1]):
            self.before_call(call)
            self.calls.append(call)
            code, out, error = getattr(self, f"_{call[0]}")(*call[1:])
            stdout, stderr = stdout + out, stderr + error
        return code, stdout, stderr

    def _dumpsys(self, *_):
        displays = range(1 + bool(self.faults & {"folded", "lit cover"}))
        return 0, "".join(f"Display {4600 + at} (HWC display {at}): port={at}\n" for at in displays).encode(), b""

    def _screencap(self, *options):
        is_second = options[:2] == ("-d", "4601")
        if "folded" in self.faults and not is_second:
            return 0, encode(Image.new("RGB", (600, 640))), b""
        if "lit cover" in self.faults and is_second:
            return 0, encode(Image.new("RGB", (200, 200), "white")), b""
        if "refuses screenshots" in self.faults:
            return 1, b"", b""
        image = decode(self.demo.screenshot())
        if "secure" in self.faults:
            image.paste("black", (0, 24, SIZE.width, SIZE.height - 40))
        if "secure, with a keyboard" in self.faults:
            image.paste("black", (0, 24, SIZE.width, SIZE.height * 2 // 3))
        if "rotated" in self.faults:
            image = image.transpose(Image.Transpose.ROTATE_90)
        return 0, b"[Warning] Multiple displays were found\n" * ("two displays" in self.faults) + encode(image), b""

    def _wm(self, _):
        override = b"Override size: 180x320\n" * ("smaller display" in self.faults)
        return 0, b"Physical size: 360x640\n" + override, b""

    def _uiautomator(self, _, file):
        if "never idle" in self.faults:
            return 0, b"", b"ERROR: could not get idle state.\n"
        dump = self.demo.hierarchy().decode()
        if "password" in self.faults:
            dump = dump.replace('text="Search"', 'text="" password="true"')
        if "dialog" in self.faults:
            dump = '<hierarchy><node package="com.example.music" text="OK" bounds="[20,250][340,390]"/></hierarchy>'
        if "rotated" in self.faults:
            dump = re.sub(r"\[(\d+),(\d+)\]\[(\d+),(\d+)\]", _turned, dump)
        self.files[file] = dump.encode()[: 200 if "cut dump" in self.faults else None]
        return 0, f"UI hierchary dumped to: {file}\n".encode(), b""

    def _cat(self, file):
        return (0, self.files[file], b"") if file in self.files else (1, b"", b"cat: No such file or directory\n")

    def _rm(self, _, file):
        self.files.pop(file, None)
        return 0, b"", b""

    def _sleep(self, _):
        return 0, b"", b""

    def _cmd(self, *_):
        return 0, "".join(f"{app}\n" for app in self.apps).encode(), b""

    def _am(self, *arguments):
        if arguments[-1] not in self.apps:
            return 0, b"", b"Error type 3\nError: Activity class does not exist.\n"
        if demo_app := re.match(r"com\.example\.(\w+)", arguments[-1]):
            self.demo.perform(Action("open", text=demo_app[1]))
        return 0, b"Starting: Intent\n", b""

    def _input(self, kind, *arguments):
        if "no input" in self.faults or not arguments[0].isascii():
            return 255, b"", b"\nException occurred while executing:\njava.lang.SecurityException: INJECT_EVENTS\n"
        if kind == "text":
            self.typed += arguments[0].replace("%s", " ")
            self.demo.perform(Action("type", text=self.typed))
        elif kind == "tap":
            x, y = (int(number) * (2 if "smaller display" in self.faults else 1) for number in arguments)
            self.demo.perform(Action("click", Point(SIZE.width - y, x) if "rotated" in self.faults else Point(x, y)))
        elif arguments[0] in _BUTTONS:
            self.demo.perform(Action("system_button", button=_BUTTONS[arguments[0]]))
        elif arguments[0] == "KEYCODE_ENTER":
            self.typed += "\n"
        return 0, b"", b""


def _turned(bounds):
    left, top, right, bottom = map(int, bounds.groups())
    return f"[{top},{SIZE.width - right}][{bottom},{SIZE.width - left}]"


class Daemon:
    """What runs on a phone to answer the adb server, here on a port of the loopback."""

    def __init__(self, android, is_authorised=True, features="shell_v2,cmd"):
        self.android, self.is_authorised, self.features = android, is_authorised, features
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.serial = f"127.0.0.1:{self._listener.getsockname()[1]}"

    @contextmanager
    def plugged_into(self, port):
        """It takes one connection. So an `android` that raises `ConnectionError` has had its cable pulled for good."""
        thread = threading.Thread(target=self._serve, daemon=True)
        thread.start()
        with self._listener:
            ask_server(port, f"host:connect:{self.serial}")
            try:
                yield self
            finally:
                ask_server(port, f"host:disconnect:{self.serial}")
                eventually(lambda: self.serial not in ask_server(port, "host:devices"), seconds=30, pause=0.01)
                thread.join(30)

    def _serve(self):
        connection, _ = self._listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        unsent = {}  # by stream; each message waits for the server's OKAY of the one before

        def send(command, first, second, data=b""):
            complement = int.from_bytes(command, "little") ^ 0xFFFFFFFF
            connection.sendall(_HEADER.pack(command, first, second, len(data), sum(data), complement) + data)

        with suppress(ConnectionError), connection, connection.makefile("rb") as incoming:
            while header := incoming.read(_HEADER.size):
                command, stream, _, length, _, _ = _HEADER.unpack(header)
                data = incoming.read(length)
                if command == b"CNXN" and self.is_authorised:
                    send(b"CNXN", _VERSION, _MOST_BYTES, f"device::features={self.features}".encode())
                elif command == b"CNXN" or (command, stream) == (b"AUTH", 2):  # a signature, by a key unknown here
                    send(b"AUTH", 1, 0, bytes(20))
                elif command == b"OPEN":
                    unsent[stream] = self._answer(data.rstrip(b"\0").decode())
                    send(b"OKAY", stream, stream)
                if command in (b"OPEN", b"OKAY") and stream in unsent:
                    if rest := unsent.pop(stream):
                        unsent[stream] = rest[_MOST_BYTES:]
                        send(b"WRTE", stream, stream, rest[:_MOST_BYTES])
                    else:
                        send(b"CLSE", stream, stream)

    def _answer(self, service):
        name, _, line = service.partition(":")
        assert name == "shell,v2"
        code, stdout, stderr = self.android.run(line)
        packets = (_STDERR, stderr), (_STDOUT, stdout), (_EXIT, bytes([code]))
        return b"".join(struct.pack("<BI", kind, len(data)) + data for kind, data in packets if data)
