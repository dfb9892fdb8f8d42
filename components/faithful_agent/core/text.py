"""Comparing text that people or OCR wrote, and the names of apps."""

import re
import unicodedata
from functools import lru_cache

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces, so each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_ACCENTS = dict.fromkeys(range(0x300, 0x370)) | {ord("đ"): "d", ord("Đ"): "D"}

_PACKAGE = re.compile(r"[a-z]\w*(\.\w+){2,}|(com|org|net|io)\.\w+")
_FILLER = {"android", "google", "app", "apps", "mobile", "main", "client", "com", "org", "net", "the", "for", "and"}
_LAUNCHER = re.compile(
    r"launcher|home ?screen|^home$|(miui|sony\w+|android|google|htc)\.home$|systemui|quickstep|springboard|^android$",
    re.IGNORECASE,
)


def words(text: str) -> list[str]:
    """The words of a text, without case, compatibility forms or punctuation; pure punctuation ("#") is kept."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall("".join(map(_unpunctuated, folded))) or folded.split()


@lru_cache(maxsize=4096)
def _unpunctuated(char: str) -> str:
    return " " if unicodedata.category(char)[0] in "PC" else char


def unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).translate(_ACCENTS))


def fold(text: str) -> str:
    return " ".join(words(text))


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase occurs in the text as whole words."""
    folded = fold(phrase)
    return bool(folded) and f" {folded} " in f" {fold(text)} "


def one_line(text: str) -> str:
    return " ".join(text.split())


def storable(text: object) -> str:
    """No file can hold half a surrogate pair."""
    return str(text or "").encode(errors="replace").decode()


# Telling apps apart, whether a source gives their names ("Zoho Meeting") or their packages ("com.zoho.meeting").


def is_launcher(app: str) -> bool:
    return bool(_LAUNCHER.search(app))


def name_words(app: str) -> list[str]:
    """The words that set an app apart from others."""
    parts = words(app)[1:] if _PACKAGE.fullmatch(app) else words(app)
    return [word for word in parts if word not in _FILLER and (len(word) > 2 or not word.isascii())] or parts[-1:]


def app_key(app: str | None) -> str | None:
    """What "Spotify" and "com.spotify.android" share. None for a launcher or an unknown app."""
    return " ".join(name_words(app)) if app and not is_launcher(app) else None


def spoken_name(app: str) -> str:
    return " ".join(name_words(app)[:2]).title() if _PACKAGE.fullmatch(app) else app


def name_in(goal: str, app: str) -> str | None:
    """What the goal calls the app, if anything: "Open Settings" and "the settings app" do, "my settings" does not."""
    for name in filter(None, (app, *name_words(app)[:1])):
        for found in re.finditer(rf"(?<![a-z])({re.escape(name)})(?![a-z])( app)?", goal, re.IGNORECASE):
            if found[2] or not found[1].islower():
                return found[1]
    return None


def may_be_same(first: str, second: str) -> bool:
    """Whether two names or packages could mean one app, as "Clock" and "com.android.deskclock" do."""
    return any(ours in theirs or theirs in ours for ours in name_words(first) for theirs in name_words(second))
