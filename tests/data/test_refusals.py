"""Input that is huge, deep or not ours gets one short message, and costs little."""

import errno
import gzip
import json
import struct
from pathlib import Path

import pytest
from PIL import WebPImagePlugin

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.params import read_yaml
from faithful_agent.core.store.files import new_folder
from faithful_agent.data import logs
from tests.builders import ingest, log_line, write_log


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log", log_line())


def refusal(log, **settings):
    with pytest.raises(InputError) as caught:
        ingest(log.parents[1] / "out", log.parent, **settings)
    return str(caught.value)


@pytest.mark.parametrize("entry", [0, {"episode": "e"}, log_line(elements=None)])
def test_a_huge_array_is_given_up_early(log, monkeypatch, entry):
    parsed = []
    monkeypatch.setattr(logs, "parse_json", lambda text: parsed.append(text) or json.loads(text))
    log.write_bytes(gzip.compress(b"[") + gzip.compress(f"{json.dumps(entry)},".encode() * 10_000) * 1000)
    assert "is not read as a step log" in refusal(log)
    assert len(parsed) < 2000


@pytest.mark.parametrize(("filler", "limit"), [(b" ", "record_mib"), (b"[", "line_mib"), (b'"', "is not read")])
def test_an_array_that_never_ends(log, filler, limit):
    log.write_bytes(gzip.compress(b"[" + filler * 2**22))
    assert limit in refusal(log, limits={"line_mib": 0.1, "record_mib": 1})


def test_a_cut_off_array_is_named(log):
    log.write_text(json.dumps([log_line()])[:-1])
    assert "entry 2: the array is cut off" in refusal(log)


@pytest.mark.parametrize("lines", [3, 5000])
def test_an_unrelated_file_is_one_bad_record(log, lines):
    log.with_name("metrics.jsonl").write_text('{"loss": 0.5}\n' * lines)
    (message,) = refusal(log).splitlines()
    assert "metrics.jsonl: it is not read as a step log" in message
    assert len(ingest(log.parents[1] / "out", log.parent, max_bad_records=1)) == 1


def test_many_bad_records_are_summed_up(tmp_path):
    lines = refusal(write_log(tmp_path / "log", *(log_line(episode=n, goal=None) for n in range(300)))).splitlines()
    assert lines[50:52] == ["and 250 more, chiefly:", "  250 goal: Field required"]
    assert len(lines) == 53


def test_a_pretty_printed_object_is_valid_json(log):
    log.write_text(json.dumps({"steps": [log_line()]}, indent=2))
    assert "entry 1: episode: Field required" in refusal(log)


@pytest.mark.parametrize("depth", [600, 100_000])
def test_deep_json(log, depth):
    log.write_text(json.dumps(log_line(action={"x": "?"})).replace('"?"', "[" * depth + "]" * depth))
    assert "line 1: the JSON is nested over 200 levels deep" in refusal(log)


@pytest.mark.parametrize("name", ["s.png", "d.xml"])
def test_a_huge_file_is_not_read(tmp_path, name):
    log = write_log(tmp_path / "log", log_line(elements=None, hierarchy="d.xml"))
    with log.with_name(name).open("ab") as file:
        file.truncate(5 * 2**30)  # sparse
    assert f"{name} has 5120 MiB, which is over the limit" in refusal(log)
    log.with_name(name).unlink()


@pytest.mark.parametrize(
    "chunk",
    [
        b"VP8X" + bytes(8) + (16382).to_bytes(3, "little") * 2,
        b"VP8L" + bytes(4) + b"\x2f" + struct.pack("<I", 16382 | 16382 << 14),
        b"VP8 " + bytes(7) + b"\x9d\x01\x2a" + struct.pack("<HH", 16383, 16383),
    ],
)
def test_a_huge_webp_is_refused_before_its_canvas_is_made(log, monkeypatch, chunk):
    monkeypatch.delattr(WebPImagePlugin, "_webp")
    log.with_name("s.png").write_bytes(b"RIFF" + bytes(4) + b"WEBP" + chunk)
    assert "16383x16383, over the limit of 64 megapixels" in refusal(log)


def aliases(template, count):
    return "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} {template.format(f'*a{n}')}\n" for n in range(count))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 600 + "]" * 600, "line 1: the YAML is nested over 50 levels"),
        (aliases("[{0}]", 600), "line 50: the YAML is nested over 50 levels"),
        (aliases("[{0}, {0}, {0}, {0}]", 30), "line 9: with its aliases the YAML holds over"),
        ("a: &a [*a]", "line 1: with its aliases"),
        ("a: 2026-12-01\nb: 2026-13-01", "line 2: the date 2026-13-01 cannot be read .* quotes"),
        ("a: !!int many", "a value cannot be read"),
    ],
    ids=range(6),
)
def test_yaml(tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml(tmp_path / "params.yaml")


def test_yaml_may_share_settings_by_an_alias(tmp_path):
    (tmp_path / "params.yaml").write_text("sft: &both {seed: 1}\nrft: {<<: *both, steps: 2}")
    assert dict(read_yaml(tmp_path / "params.yaml")["rft"]) == {"seed": 1, "steps": 2}


@pytest.mark.parametrize(("code", "text"), [(errno.EROFS, "Read-only file system"), (errno.EACCES, "Denied")])
def test_a_folder_that_cannot_be_written(log, command, monkeypatch, code, text):
    def mkdir(path, *_, **__):
        raise OSError(code, text, str(path))

    monkeypatch.setattr(Path, "mkdir", mkdir)  # root may write anywhere
    status, _, said = command("ingest", log, "--out", "out")
    assert (status, "a folder that you can write to" in said) == (2, True)


def test_an_output_below_a_file(log, command):
    status, _, said = command("ingest", log, "--out", log / "out")
    assert (status, "steps.jsonl is a file" in said) == (2, True)


def test_a_second_ingest_into_one_folder_is_refused_and_spoils_nothing(log, tmp_path):
    with new_folder(tmp_path / "out") as first:
        (first / "kept").touch()
        assert "another process is writing" in refusal(log)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "out"]
    assert (tmp_path / "out/kept").exists()
