"""Telling apps apart, whether a source gives their names ("Zoho Meeting") or their packages ("com.zoho.meeting")."""

import re

from faithful_agent.domain.text import mentions, words

_PACKAGE = re.compile(r"[a-z]\w*(\.\w+){2,}|(com|org|net|io)\.\w+")
_FILLER = {"android", "google", "app", "apps", "mobile", "main", "client", "com", "org", "net", "the", "for", "and"}
_LAUNCHER = re.compile(r"launcher|home ?screen|^home$|\.home$|systemui|^android$", re.IGNORECASE)


def is_launcher(app: str) -> bool:
    return bool(_LAUNCHER.search(app))


def name_words(app: str) -> list[str]:
    """The words that set an app apart from others."""
    parts = words(app)[1:] if _PACKAGE.fullmatch(app) else words(app)
    return [word for word in parts if word not in _FILLER and (len(word) > 2 or not word.isascii())] or parts


def spoken_name(app: str) -> str:
    return " ".join(name_words(app)[:2]).title() if _PACKAGE.fullmatch(app) else app


def name_in(goal: str, app: str) -> str | None:
    """What the goal calls the app, if it names it."""
    if mentions(goal, app):
        return app
    # Only the leading word counts: "reader" or "shopping" in a goal does not name an app.
    lead = next(iter(name_words(app)), "")
    return lead.title() if len(lead) > 2 and mentions(goal, lead) else None
