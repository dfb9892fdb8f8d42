"""Git, as far as DVC's experiments disturb it."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


def head() -> str:
    """The commit, or nothing before the first one."""
    return _git("rev-parse", "--verify", "--quiet", "HEAD")


def forget_experiment(name: str) -> None:
    """That of this commit alone. `dvc exp remove` would take another commit's."""
    _git("update-ref", "-d", f"refs/exps/{head()[:2]}/{head()[2:]}/{name}")


@contextmanager
def keeping_head_and_index() -> Iterator[None]:
    """An experiment that is stopped leaves HEAD detached, and its own files staged."""
    branch, commit, index = _git("symbolic-ref", "--quiet", "HEAD"), head(), _git("write-tree")
    try:
        yield
    finally:
        _git(*(["symbolic-ref", "HEAD", branch] if branch else ["update-ref", "--no-deref", "HEAD", commit]))
        _git("read-tree", index)


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True, text=True, check=False).stdout.strip()
