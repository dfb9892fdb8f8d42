"""Comparing a name that an agent gives with words that OCR has read. Two labels that look alike may mean opposites."""

import re
from functools import lru_cache
from itertools import pairwise

from faithful_agent.core.ocr import NEAR_MATCH, legible_words, likeness, likeness_within

_NEGATIONS = {*legible_words("not no never don't dont without nicht kein ne pas non não không"), *"不别勿未"} - {"t"}
_UNDOING = re.compile(r"^(?:取消|退出|已|cancel|stop)|ない$")
_PREFIXES = ("un", "in", "im", "dis", "de", "des", "non")
_PAIRS = (
    "on off, in out, in up, up down, enable disable, enabled disabled, show hide, open close, start stop, add remove, "
    "more less, import export, upload download, increase decrease, am pm, min max, login logout, 开 关, "
    "with without, ascending descending, encrypt decrypt, include exclude, upgrade downgrade, newest oldest, "
    "male female, follow following, subscribe subscribed"
)
_OPPOSITES = {frozenset(pair.split()) for pair in _PAIRS.split(", ")}
# The commands of dialogs and forms. An agent may say any of a group for another, but none of another group.
_COMMANDS = (
    "ok, okay, yes, confirm, done, got it, save, apply, submit, finish, continue, next, proceed, accept, agree, allow",
    "cancel, close, dismiss, no, not now, no thanks, skip, later, deny, decline, reject, don't allow",
    "back, previous",
    "log in, login, log on, sign in",
    "log out, sign out",
    "sign up, register, create account",
    "delete, remove, discard",
    "retry, try again, reload, refresh",
)
_GROUP_OF = {"".join(legible_words(each)): at for at, group in enumerate(_COMMANDS) for each in group.split(", ")}
_IDLE = {"the", "and", "for", "with", "you", "your", "thi", "that", "are", "from", "has", "ha", "not", "now", "tap"}


@lru_cache(maxsize=256)
def _words(text: str) -> tuple[str, ...]:
    """Numbers stand alone, and by their value: "08th" and "8" are one day."""
    parts = (part for word in legible_words(text) for part in re.findall(r"[0-9]+|[^\W0-9]+", word))
    return tuple(part.lstrip("0") or "0" for part in parts)


def _numbers(text: str) -> set[str]:
    return set(filter(str.isdigit, _words(text)))


def says(text: str, name: str) -> bool:
    """Whether the text holds the name. Numbers must agree, since they are all that tells "Alarm 1" from "Alarm 2"."""
    is_alike = likeness_within(name, text) >= NEAR_MATCH or _words(name) == _words(text) != ()
    return is_alike and _numbers(name) <= _numbers(text) and not opposes(text, name)


def is_just(text: str, name: str) -> bool:
    """Whether it is the name and no more, but for an icon that was read as a letter."""
    return likeness(text, name) == 1 or likeness(re.sub(r"^[^\W\d] ", "", text), name) == 1


def opposes(text: str, name: str) -> bool:
    """As "Don't allow", "Disallow" and "Deny" oppose "Allow"."""
    shown, named = _words(text), _words(name)
    only_shown, only_named = set(shown) - set(named), set(named) - set(shown)
    if len(only_named) <= 1 and any(_are_opposites(ours, theirs) for ours in only_named for theirs in only_shown):
        return True
    if len(only_named) == len(only_shown) == 1 < len(named) and are_other_commands(*only_named, *only_shown):
        return True  # "Accept all" and "Reject all"
    return _negates(shown, named) or _negates(named, shown)


def _are_opposites(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return {first, second} in _OPPOSITES or (len(short) > 2 and any(long == each + short for each in _PREFIXES))


def _negates(longer: tuple[str, ...], shorter: tuple[str, ...]) -> bool:
    """Only just before it: "Wi-Fi not connected" is still Wi-Fi's row, and "No, save it" saves."""
    if not shorter or shorter[0] not in longer or len(set(shorter) - set(longer)) > len(shorter) // 2:
        return False
    at = longer.index(shorter[0])
    before = set(longer[max(at - 2, 0) : at]) - ({"no"} if at == 1 and len(longer) > len(shorter) + 1 else set())
    if set(shorter) <= set(longer):  # or amid it, as in "I do not agree"
        before |= set(longer[at : longer.index(shorter[-1])]) - set(shorter)
    return bool(before & _NEGATIONS) or (shorter != longer and _UNDOING.sub("", "".join(longer)) == "".join(shorter))


def command(text: str) -> int | None:
    """Its group, if it is a common command."""
    return _GROUP_OF.get("".join(legible_words(text)))


def are_other_commands(first: str, second: str) -> bool:
    return len({command(first), command(second)} - {None}) == 2


def is_part(text: str, name: str, is_quoted: bool) -> bool:
    """A screen cuts a long label short and shows "12" for March 12. An unquoted name may run on: "the Nike brand"."""
    shown, named = _words(text), _words(name)
    if not _numbers(name):
        shown = tuple(word for word in shown if not word.isdigit())  # a count on a badge
    if not shown or opposes(text, name):
        return False
    if set(shown) <= set(named) or (len(cut := "".join(shown)) > 3 and "".join(named).startswith(cut)):
        return True
    if _numbers(name) - _numbers(text):
        return False
    return sum(word in shown for word in named) > 0.6 * len(named) if is_quoted else shares_a_word(text, name)


def shares_a_word(text: str, other: str) -> bool:
    """One that tells something, in any inflection. In Chinese that is two characters."""

    def stems(words: tuple[str, ...]) -> set[str]:
        pairs = {first + second for first, second in pairwise(words) if len(first + second) == 2}
        return {word[:5].removesuffix("s") for word in words if len(word) > 2} - _IDLE | pairs

    return bool(stems(_words(text)) & stems(_words(other)))


def is_mentioned(text: str, said: str) -> bool:
    """Whether what was said holds a line's words, or three in a row of them."""
    shown, spoken = _words(text), f" {' '.join(_words(said))} "
    runs = [shown[at : at + 3] for at in range(max(len(shown) - 2, 1))]
    if any(run and f" {' '.join(run)} " in spoken for run in runs):
        return True
    return len(text) > 5 and not _numbers(text) and likeness_within(text, said) > 0.9


def is_sentence(text: str) -> bool:
    """Too long to be another word for a control, or the lettering of an icon."""
    return sum(any(map(str.isalnum, word)) for word in text.split()) > 2 or sum(char >= "\u3040" for char in text) > 5
