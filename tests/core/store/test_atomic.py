import subprocess
import sys

import pytest

from faithful_agent.core.store.files import is_vacant, keep_out_of_git, new_folder

KILLED = """
import os, pathlib, sys
from faithful_agent.core.store import files
with getattr(files, sys.argv[1])(pathlib.Path(sys.argv[2])):
    os._exit(0)
"""


@pytest.mark.parametrize("writer", ["new_file", "new_folder"])
def test_what_a_killed_writer_left_does_not_bar_the_next(tmp_path, writer):
    subprocess.run([sys.executable, "-c", KILLED, writer, tmp_path / ".export"], check=True)
    assert any(tmp_path.iterdir())
    assert is_vacant(tmp_path)
    with new_folder(tmp_path / ".export"):
        pass
    assert not is_vacant(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", ".hidden", "video.12345678.partial"])
def test_a_file_of_the_users_does(tmp_path, name):
    assert is_vacant(tmp_path / name)
    (tmp_path / name).touch()
    assert not is_vacant(tmp_path / name)
    assert not is_vacant(tmp_path)


def test_a_folder_hides_from_git_only_what_is_ours(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text("*.log")
    for folder in (tmp_path / "new", tmp_path, tmp_path):
        keep_out_of_git(folder, "index.html")
    assert is_vacant(tmp_path / "new")
    for name in ("index.html", "notes.txt", "run.log", "new/answers.jsonl"):
        (tmp_path / name).touch()
    taken = subprocess.check_output(["git", "-C", tmp_path, "ls-files", "--others", "--exclude-standard"], text=True)
    assert taken.split() == [".gitignore", "notes.txt"]
    assert (tmp_path / ".gitignore").read_text() == "*.log\n/index.html\n"
