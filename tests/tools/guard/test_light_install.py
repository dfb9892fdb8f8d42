"""The install that docs/agents.md gives for `Guard` and `Recorder`, in an environment that holds nothing else."""

import re
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import faithful_agent
from tests.builders import ROOT

PROGRAM = """
import io
from importlib.util import find_spec

from PIL import Image, ImageDraw, ImageFont

from faithful_agent import Guard, Observation, Recorder

assert not any(map(find_spec, ["torch", "transformers", "mlflow", "prefect", "dvc", "pyarrow"]))
image, file = Image.new("RGB", (360, 640), "white"), io.BytesIO()
ImageDraw.Draw(image).text((180, 320), "Don't allow", "black", ImageFont.load_default(20), "mm")
image.save(file, "PNG")
seen = Observation(file.getvalue(), "Allow the camera")
said = "Thought: I tap 'Allow'.\\nAction: click(start_box='(500,500)')"
guard = Guard(lambda _: said, dialect="ui_tars", cache_dir="ocr")
with Recorder("logs").episode() as episode:
    episode.add(seen, answer := guard(seen))
print(answer.thought)
"""


def link_with_its_needs(name, site, done):
    installed = distribution(name)
    if installed.name not in done:
        done.add(installed.name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(installed.locate_file(top))
        for needed in map(Requirement, installed.requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": ""}):
                link_with_its_needs(needed.name, site, done)


@pytest.mark.slow
def test_the_guard_and_the_recorder_run_on_the_documented_libraries_alone(tmp_path):
    (listed,) = re.findall(r"(?m)^pip install (?!--no-deps)(.*)", (ROOT / "docs/agents.md").read_text("utf-8"))
    venv.create(tmp_path / "light", symlinks=True)
    site, done = Path(sysconfig.get_path("purelib", "venv", {"base": tmp_path / "light"})), set()
    for needed in (Requirement(each.strip('"')) for each in listed.split()):
        assert distribution(needed.name).version in needed.specifier
        link_with_its_needs(needed.name, site, done)
    (site / "faithful_agent").symlink_to(Path(faithful_agent.__file__).parent)

    python = [tmp_path / "light/bin/python", "-I", "-c", PROGRAM]
    run = subprocess.run(python, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "withheld" in run.stdout
    assert "Don't allow" in run.stdout
    assert len(list(tmp_path.glob("logs/*/steps.jsonl"))) == 1
