"""Screenshots, stored once under the hash of their bytes."""

import hashlib
import io
import struct
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from faithful_agent.domain.errors import InputError
from faithful_agent.domain.geometry import Size
from faithful_agent.store.atomic import write_bytes

FOLDER = "screenshots"


def _open(content: bytes) -> tuple[Image.Image, str]:
    """The unread image and its file suffix. `Image.open` would apply Pillow's own, fixed size limit instead of ours."""
    if content.startswith(b"\x89PNG"):
        return PngImagePlugin.PngImageFile(io.BytesIO(content)), "png"
    if content.startswith(b"\xff\xd8"):
        return JpegImagePlugin.JpegImageFile(io.BytesIO(content)), "jpg"
    if content[8:12] == b"WEBP":
        return WebPImagePlugin.WebPImageFile(io.BytesIO(content)), "webp"
    raise InputError("the screenshot is not a PNG, JPEG or WebP image")


def _upright(content: bytes, max_megapixels: float) -> Image.Image:
    try:
        image, _ = _open(content)
        if image.width * image.height > max_megapixels * 1e6:
            raise InputError(
                f"the screenshot is {image.width}x{image.height}, over the limit of {max_megapixels:g} megapixels "
                "(ingest.limits.image_megapixels)"
            )
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise InputError(f"the screenshot is damaged or cut off ({error}); capture or copy it again") from None


def decode(content: bytes, max_megapixels: float = float("inf")) -> Image.Image:
    """The upright RGB picture. Every screenshot, edited or not, reaches a model through here."""
    image = _upright(content, max_megapixels)
    if image.mode == "I;16":  # `convert` would clip it to white
        image = image.point(lambda level: level / 257)
    return image.convert("RGB")


def checked_size(content: bytes, max_megapixels: float) -> Size:
    """The size that `decode` gives. The whole picture is read, so that damage shows."""
    return Size(*_upright(content, max_megapixels).size)


def encode(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def name_of(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.{_open(content)[1]}"


def save(dataset: Path, content: bytes) -> str:
    name = name_of(content)
    if not (dataset / FOLDER / name).exists():
        write_bytes(dataset / FOLDER / name, content)
    return name


@dataclass(frozen=True)
class Screenshots:
    """The screenshots of one or more stored datasets."""

    datasets: tuple[Path, ...]

    def path(self, name: str) -> Path:
        for dataset in self.datasets:
            if (path := dataset / FOLDER / name).exists():
                return path
        raise InputError(f"the screenshot {name} is missing from {self.datasets[0]}; restore it with `dvc checkout`")

    def image(self, name: str) -> Image.Image:
        return decode(self.path(name).read_bytes())
