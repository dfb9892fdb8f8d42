"""Making a workspace or an image from a checkout's own files, or from the copies that a wheel carries."""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from faithful_agent.core.errors import InputError
from faithful_agent.core.settings.profiles import switch_profile
from faithful_agent.core.store.files import is_vacant
from faithful_agent.core.workspace import paths

PACKAGE = Path(__file__).parents[2]
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]

# pyproject.toml and .dockerignore list the same. docker/ goes file by file, because a used one holds passwords.
WORKSPACE_FILES = (
    ".dvcignore",
    ".gitignore",
    "docker/Dockerfile",
    "docker/compose.yaml",
    "docker/databases.sql",
    "dvc.yaml",
    "flows",
    "params.yaml",
    "prefect.yaml",
    "profiles",
)
PACKAGE_FILES = ("LICENSE", "README.md", "pyproject.toml", "requirements.txt")


def copy_template(names: Iterable[str], folder: Path) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (TEMPLATE / name).is_dir():
            shutil.copytree(TEMPLATE / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(TEMPLATE / name, folder / name)


def create_workspace(folder: Path, profile: str) -> None:
    if not is_vacant(folder):
        raise InputError(f"{folder} exists and is not an empty folder; name a new one")
    if not shutil.which("git"):
        raise InputError("git is not installed, and a workspace needs it")
    params, _ = switch_profile(TEMPLATE / paths.PARAMS, TEMPLATE / paths.PROFILES, profile, keep_edits=False)

    copy_template(WORKSPACE_FILES, folder)
    (folder / paths.PARAMS).write_text(params, encoding="utf-8")
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    subprocess.run([sys.executable, "-m", "dvc", "init", "--quiet"], cwd=folder, check=True)
    (folder / ".dvc" / "config").write_text("[core]\n    analytics = false\n    check_update = false\n")
    subprocess.run(["git", "add", "--all"], cwd=folder, check=True)
    # Where git knows no name and address yet, the files stay staged for the user's own first commit.
    subprocess.run(
        ["git", "commit", "--quiet", "-m", "Start a workspace"], cwd=folder, check=False, capture_output=True
    )
