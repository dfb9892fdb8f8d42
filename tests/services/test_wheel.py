"""The wheel, away from the checkout. It stands here because building it needs the package index."""

import os
import subprocess
import sys
import zipfile

from tests.builders import ROOT

COMMAND = "import faithful_agent.cli.main as cli; print(cli.__file__); cli.main()"


def test_it_adds_one_package_and_makes_a_workspace_that_passes_its_check(tmp_path):
    subprocess.run([sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    site, workspace = tmp_path / "site", tmp_path / "my agent"
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [each.name for each in site.iterdir() if each.suffix != ".dist-info"] == ["faithful_agent"]

    def run(folder, *arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, "-c", COMMAND, *arguments]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    assert run(tmp_path, "init", workspace, "--profile", "smoke").startswith(str(site))
    assert "valid, from the smoke profile" in run(workspace, "check")
