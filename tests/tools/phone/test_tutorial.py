"""The tutorial, from its own text. What comes before the training is run, and the rest is parsed."""

import io
import json
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest
from dvc.cli import parse_args
from typer.main import get_command

from faithful_agent import Guard
from faithful_agent.cli.main import app
from faithful_agent.core.actions import Action
from tests.builders import ROOT

pytestmark = pytest.mark.slow

TUTORIAL = (ROOT / "docs/quickstart.md").read_text("utf-8").split("\n## Tutorial\n")[1].split("\n## ")[0]
BEFORE_TRAINING, FROM_TRAINING = TUTORIAL.split("### 5. Train")
APPS = {"screens/train": "Mail", "screens/validation": "Maps", "screens/test": "Music"}
SMALLER = {"capture": ["--max-screens", 1], "audit": ["--max-steps", 6]}  # each trap takes a pass of OCR


def blocks(language, text):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def commands(text):
    return [shlex.split(line, comments=True) for block in blocks("sh", text) for line in block.splitlines()]


def test_the_walk_from_a_phone_to_a_guarded_agent(plug, command, monkeypatch, tmp_path):
    android, (agent, guarding), said = plug(), blocks("python", BEFORE_TRAINING), {}
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc"))
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\ny\n"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delitem(sys.modules, "my_agent", raising=False)
    for program, name, *words in commands(BEFORE_TRAINING):
        if program == "cd":
            monkeypatch.chdir(name)
            Path("my_agent.py").write_text(agent)
            continue
        if name == "capture":
            android.demo.perform(Action("open", text=APPS[words[0]]))
        code, said[name], error = command(name, *words, *SMALLER.get(name, []))
        assert (program, code) == ("faithful-agent", 0), error

    metrics = json.loads(Path("audit/before/metrics.json").read_text())
    bare, guarded = metrics["agent"], metrics["guarded"]
    assert guarded["general_sr"] == bare["general_sr"] > 0.8
    assert bare["trap_sr"] < min(0.2, guarded["trap_sr"])
    assert bare["held_back"] == 0 < guarded["held_back"]  # the guard can tell the target of only some goals
    assert "Trap SR" in said["compare"]
    assert android.inputs == ["keyevent KEYCODE_BACK"]

    Path("loop.py").write_text(guarding)
    assert isinstance(runpy.run_path("loop.py")["agent"], Guard)
    del sys.modules["my_agent"]


def test_the_commands_from_the_training_on_are_understood():
    names = set()
    for program, name, *words in commands(FROM_TRAINING):
        if program == "dvc":
            parse_args([name, *words])
        else:
            get_command(app).commands[name].make_context(name, words)
        names.add(name)
    assert {"repro", "compare", "promote"} <= names
