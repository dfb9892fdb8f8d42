"""Saving each new screen while a person works the phone, as a folder of screens. See docs/data.md."""

import re
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from faithful_agent.core.errors import InputError, located
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store import screenshots
from faithful_agent.core.store.files import keep_out_of_git, visible_files, write_bytes
from faithful_agent.data.hierarchy import is_password_field, xml_tags
from faithful_agent.data.leaks import look_alikes, thumbnail
from faithful_agent.data.readers.screens import check_holds_no_log, is_picture
from faithful_agent.data.recording import read_screenshot
from faithful_agent.tools.phone.device import Device, HiddenScreenError
from faithful_agent.tools.phone.screen import Snapshot, snapshot
from faithful_agent.tools.phone.terminal import show

_PAUSE = 0.5  # seconds between looks
_PACKAGE = re.compile(r"\w+(\.\w+)+", re.ASCII)
_WHOLE_SCREEN = 0.75  # of its area; a dialog's or a menu's window is smaller


class Capture:
    """The screens that the folder holds already count as seen."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file; name a folder for the screens")
        files = visible_files(folder) if folder.exists() else []
        try:
            check_holds_no_log(str(folder), files)
        except InputError:
            raise InputError(f"{folder} holds a log, so it would not be read as screens; name another folder") from None
        self._folder, self._passwords = folder, PasswordWatch()
        self._seen = [thumbnail(_stored(file)) for file in files if is_picture(file)]

    def run(self, device: Device, max_screens: int | None) -> None:
        """Until Ctrl-C, if there is no limit. Why a screen is skipped is said once while that lasts."""
        self._folder.mkdir(parents=True, exist_ok=True)
        show("Work the phone, and rest on each screen until it is saved. Ctrl-C ends.")
        saved, last = 0, None
        try:
            while saved != max_screens:
                result = self._look(device)
                if isinstance(result, Path):
                    saved += 1
                    show(f"Saved {result}")
                elif result and result != last:
                    show(f"Skipped: {result}")
                last = result
                time.sleep(_PAUSE)
        except KeyboardInterrupt:
            print()
        finally:
            show(f"Screens in {self._folder}: {len(self._seen)}, of which {saved} new")

    def _look(self, device: Device) -> Path | str | None:
        """The screenshot that it has saved, or why it has not, or None for a repeat."""
        try:
            image = screenshots.decode(device.screenshot())
            if self._is_repeat(image):
                return None
            seen = snapshot(device, image)
        except HiddenScreenError as error:
            return str(error)
        if not seen.is_still:
            return "the screen is moving"
        if not seen.dump:
            return "the phone gives no hierarchy of this screen, so it may hold a password field"
        return self._passwords.objection(seen) or self._save(seen, seen.dump)

    def _is_repeat(self, image: Image.Image) -> bool:
        """By the likeness that ingest goes by."""
        rows = np.stack([np.frombuffer(each, np.uint8) for each in (thumbnail(image), *self._seen)])
        return bool(look_alikes(rows, np.arange(1), np.arange(1, len(rows))))

    def _save(self, seen: Snapshot, dump: bytes) -> Path:
        """The hierarchy goes first: alone it is ignored, while a picture alone would get guessed tasks."""
        app = seen.hierarchy.app or ""
        picture = self._folder / (app if _PACKAGE.fullmatch(app) else "") / screenshots.name_of(seen.screenshot)
        files = (picture.with_suffix(".xml"), picture)
        keep_out_of_git(self._folder, *(file.relative_to(self._folder).as_posix() for file in files))
        write_bytes(picture.with_suffix(".xml"), dump)
        write_bytes(picture, seen.screenshot)
        self._seen.append(thumbnail(seen.image))
        return picture


def _stored(file: Path) -> Image.Image:
    content = read_screenshot(file, Limits())
    with located(file):
        return screenshots.decode(content, Limits().image_megapixels)


class PasswordWatch:
    """Tells, from a screen's hierarchy and those before it, whether its picture may show a password.

    Android marks a field only while it is masked, and dumps only the window in front.
    """

    def __init__(self) -> None:
        self._fields: set[tuple[str, ...]] = set()
        self._is_open = False  # whether the latest page had such a field

    def objection(self, seen: Snapshot) -> str | None:
        """Why the screen must not be saved, if there is a reason. Screens are given in the order of their showing."""
        nodes = [node for _, _, node in xml_tags(seen.dump, Limits())] if seen.dump else []
        self._fields.update(_identity(node) for node in nodes if is_password_field(node))
        if any(_identity(node) in self._fields for node in nodes):
            self._is_open = True
            return "the screen has a password field"
        largest = max((element.box.area for element in seen.hierarchy.elements), default=0)
        if self._is_open and largest < _WHOLE_SCREEN * seen.size.box.area:
            return "a password field may show behind this dialog"
        self._is_open = False
        return None


def _identity(node: Mapping[str, str]) -> tuple[str, ...]:
    """A field without an id is known by its left and right edges, which stay when the keyboard pushes it up."""
    place = node.get("resource-id") or re.sub(r",-?\d+", "", node.get("bounds", ""))
    return node.get("package", ""), node.get("class", ""), place
