"""Choices that depend on names alone, so that new data never changes an old choice."""

import hashlib
import random


def draw(*names: object) -> float:
    """A number in [0, 1), the same for the same names on any machine."""
    digest = hashlib.sha256("\x1f".join(map(str, names)).encode()).digest()
    return int.from_bytes(digest[:6]) / 2**48


def generator(*names: object) -> random.Random:
    return random.Random(int(draw(*names) * 2**48))
