"""The docs stay true to the code."""

import re
import shlex
import subprocess
import sys

import pytest
from ruamel.yaml import YAML
from typer.main import get_command

from faithful_agent.cli.main import app
from faithful_agent.core.settings.params import validate_params
from tests.builders import ROOT, picture

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def blocks(language, pages=PAGES):
    return [text for page in pages for text in re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))]


def test_the_reference_is_what_make_docs_writes():
    written = subprocess.run([sys.executable, ROOT / "docs/reference.py"], capture_output=True, check=True).stdout
    assert written == (ROOT / "docs/reference.md").read_bytes()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in {re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings}


def test_the_settings_shown_are_valid():
    shown = [YAML().load(text) for text in blocks("yaml")]
    assert len(shown) > 2
    for document in shown:
        validate_params(document)


def test_the_commands_shown_exist_with_their_flags():
    lines = re.findall(r"faithful-agent (?!@)(.*)", "".join(blocks("sh")).replace("\\\n", ""))
    assert len(lines) > 5
    for name, *words in (shlex.split(line, comments=True) for line in lines):
        known = {flag for each in get_command(app).commands[name].params for flag in each.opts}
        assert {word for word in words if word.startswith("--")} <= known


def test_the_sample_lines_are_read(command, tmp_path):
    (step,), (pair,) = (blocks("json", [ROOT / "docs" / page]) for page in ("data.md", "evaluation.md"))
    (tmp_path / "logs/shots").mkdir(parents=True)
    picture(size=(1080, 2400)).save(tmp_path / "logs/shots/0.png")
    (tmp_path / "logs/steps.jsonl").write_text(step)
    (tmp_path / "pairs.jsonl").write_text(pair)
    assert command("ingest", "logs", "--out", "checked")[0] == 0
    assert '"goal": "Turn on Wi-Fi"' in command("steps", "checked")[1]
    assert "SR 100.0%" in command("score", "pairs.jsonl")[1]
