"""Asking git about the workspace, and telling it."""

import subprocess

from faithful_agent.core.errors import InputError, TransientError


def git(*arguments: str, may_find_nothing: bool = False) -> str:
    """Git's output. A question asked with `--quiet` exits with 1 where it finds nothing, which is no failure."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise InputError("git is not installed, and a workspace needs it") from None
    if done.returncode and not (may_find_nothing and done.returncode == 1):
        raise TransientError(f"`git {arguments[0]}` failed: {done.stderr.strip():.500}")
    return done.stdout.strip()


def head() -> str:
    """The commit, or nothing before the first one."""
    return git("rev-parse", "--verify", "--quiet", "HEAD", may_find_nothing=True)
