"""Looking at a screen that may be moving."""

from dataclasses import dataclass

from PIL import Image

from faithful_agent.core.drawing import STILL, has_changed
from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Box, Size
from faithful_agent.core.settings.ingest import Limits
from faithful_agent.core.store import screenshots
from faithful_agent.data.hierarchy import Hierarchy, read_hierarchy
from faithful_agent.tools.phone.device import Device, HiddenScreenError


@dataclass(frozen=True)
class Snapshot:
    screenshot: bytes
    image: Image.Image
    before: Image.Image  # a moment earlier
    is_still: bool
    dump: bytes | None = None  # only one that can be read, and is of this very screen
    hierarchy: Hierarchy = Hierarchy()  # noqa: RUF009 - it is frozen

    @property
    def size(self) -> Size:
        return Size(*self.image.size)


def snapshot(device: Device, before: Image.Image | None = None) -> Snapshot:
    """A dump takes seconds, so it is trusted only if the screenshots before and after it agree."""
    before = before or screenshots.decode(device.screenshot())
    dump, content = device.hierarchy(), device.screenshot()
    image = screenshots.decode(content)
    is_still = not has_changed(before, image, STILL)
    if not dump or not is_still:
        return Snapshot(content, image, before, is_still)
    try:
        hierarchy = read_hierarchy(dump, Size(*image.size), Limits())
    except InputError:
        return Snapshot(content, image, before, is_still)
    above_any_keyboard = Box(0, 0, image.width, image.height // 2)
    if any(_is_blacked_out(part, hierarchy, image) for part in (Size(*image.size).box, above_any_keyboard)):
        raise HiddenScreenError("the app's window is black, as when it forbids screenshots")
    return Snapshot(content, image, before, is_still, dump if hierarchy.elements else None, hierarchy)


def _is_blacked_out(part: Box, hierarchy: Hierarchy, image: Image.Image) -> bool:
    """A keyboard or another window still shows beside a secure one, and the dump still holds all its text."""
    labels = (each.box.intersection(part) for each in hierarchy.elements if each.text)
    are_black = [not image.crop(box).getbbox() for box in labels if box.area]
    return sum(are_black) > max(len(are_black) / 2, 1)  # one alone may be a video
