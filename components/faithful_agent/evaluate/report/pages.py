"""HTML pages of one file each, which work offline. All that a user or a model wrote is escaped.

It goes through the filter `brief` or `with_code`, which also mask passwords.
"""

import base64
import hashlib
import io
import re
from functools import cached_property
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from faithful_agent.core.steps import Step
from faithful_agent.core.store.files import write_bytes
from faithful_agent.core.store.screenshots import Screenshots
from faithful_agent.evaluate.report.masking import Mask
from faithful_agent.evaluate.report.terms import percent, points

_TEMPLATES = Path(__file__).with_name("templates")
_LONGEST_SIDE = 640
_PICTURE_BYTES = 10_000_000  # base64 adds a third
_LONGEST_TEXT = 700


class Pictures:
    """The screenshots on a page, each once, within a budget."""

    def __init__(self, screenshots: Screenshots) -> None:
        self.screenshots = screenshots
        self._bytes = 0
        self.encoded: dict[str, str] = {}

    @cached_property
    def mask(self) -> Mask:
        """For the passwords of the datasets that the page draws on."""
        return Mask.of(self.screenshots.datasets)

    def add(self, *steps: Step) -> bool:
        """False once the page is full."""
        if self._bytes > _PICTURE_BYTES:
            return False
        for name in (step.screenshot for step in steps):
            if name not in self.encoded:
                image, buffer = self.screenshots.image(name), io.BytesIO()
                image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
                image.save(buffer, "WEBP", quality=55, method=2)
                self._bytes += buffer.tell()
                self.encoded[name] = base64.b64encode(buffer.getvalue()).decode()
        return True


def write_page(path: Path, template: str, pictures: Pictures, **content: object) -> None:
    def brief(value: object, longest: int = _LONGEST_TEXT) -> str:
        text = pictures.mask.text(value)  # before it is cut, which could leave half a password
        return text if len(text) <= longest else f"{text[:longest]}…"

    def with_code(text: str) -> Markup:
        return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(pictures.mask.text(text)))))

    pages = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"percent": percent, "points": points, "brief": brief, "with_code": with_code}
    # The page's policy lets this one script run, and nothing be fetched.
    script = (_TEMPLATES / "filters.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    text = pages.get_template(template).render(
        script=script, script_hash=script_hash, pictures=pictures.encoded, **content
    )
    write_bytes(path, text.encode(errors="replace"))
