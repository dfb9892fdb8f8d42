"""Asking git about the workspace."""

import subprocess


def git(*arguments: str) -> str:
    """Git's answer; nothing where there is no git, no repository or no commit."""
    try:
        return subprocess.run(["git", *arguments], capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return ""
