"""Talking with the person who watches. Text from a model, a screen or a phone is shown, and never obeyed."""

import sys
import unicodedata

_CONTROLS = ("Cc", "Cs", "Zl", "Zp")
_REORDERING = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


def inert(text: str) -> str:
    """On one line, with whatever could move the cursor or reorder the line written as an escape."""

    def is_active(char: str) -> bool:
        return unicodedata.category(char) in _CONTROLS or unicodedata.bidirectional(char) in _REORDERING

    escaped = "".join(char.encode("unicode_escape").decode() if is_active(char) else char for char in text)
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def show(text: str) -> None:
    print(inert(text), flush=True)


def ask(question: str) -> str | None:
    """None where nobody is there to answer. Keys that were pressed before the question are no answer to it."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    try:
        return input(f"{inert(question)} ").strip()
    except EOFError:
        print()
        return None


def agrees(question: str) -> bool | None:
    """Enter alone is no answer, since it may be left over from an earlier question."""
    while (reply := ask(f"{question} [y/n]")) is not None:
        if reply.lower() in ("y", "yes", "n", "no"):
            return reply.lower().startswith("y")
    return None
