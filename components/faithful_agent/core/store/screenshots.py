"""Screenshots, stored once under the hash of their bytes."""

import hashlib
import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image, ImageChops, ImageOps, ImageStat, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from faithful_agent.core.errors import InputError
from faithful_agent.core.geometry import Size
from faithful_agent.core.store.files import write_bytes
from faithful_agent.core.store.formats import remedy

FOLDER = "screenshots"

_QUARTER_TURNS = (5, 6, 7, 8)  # of EXIF's orientations
# `Image.open` would apply Pillow's own, fixed size limit instead of ours.
_FORMATS: dict[str, Callable[[io.BytesIO], Image.Image]] = {
    "png": PngImagePlugin.PngImageFile,
    "jpg": JpegImagePlugin.JpegImageFile,
    "webp": WebPImagePlugin.WebPImageFile,
}


def _suffix(content: bytes) -> str:
    if content.startswith(b"\x89PNG"):
        return "png"
    if content.startswith(b"\xff\xd8"):
        return "jpg"
    if content[8:12] == b"WEBP":
        return "webp"
    raise InputError("the screenshot is not a PNG, JPEG or WebP image")


def _webp_size(content: bytes) -> tuple[int, int]:
    """Pillow takes the memory for a WebP's whole canvas before it tells the size."""
    if content[12:16] == b"VP8X":
        return int.from_bytes(content[24:27], "little") + 1, int.from_bytes(content[27:30], "little") + 1
    if content[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", content, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", content, 26)
    return width & 0x3FFF, height & 0x3FFF


def _check_size(width: int, height: int, max_megapixels: float) -> None:
    if width * height > max_megapixels * 1e6:
        raise InputError(
            f"the screenshot is {width}x{height}, over the limit of {max_megapixels:g} megapixels "
            "(ingest.limits.image_megapixels)"
        )


@contextmanager
def _opened(content: bytes, max_megapixels: float) -> Iterator[Image.Image]:
    """The unread image. Damage that shows inside the block is told as the user's to fix."""
    suffix = _suffix(content)
    try:
        if suffix == "webp":
            _check_size(*_webp_size(content), max_megapixels)
        image = _FORMATS[suffix](io.BytesIO(content))
        _check_size(*image.size, max_megapixels)
        yield image
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, struct.error) as error:
        raise InputError(f"the screenshot is damaged or cut off ({error}); capture or copy it again") from None


def _upright(content: bytes, max_megapixels: float) -> Image.Image:
    with _opened(content, max_megapixels) as image:
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return image


def decode(content: bytes, max_megapixels: float = float("inf")) -> Image.Image:
    """The upright RGB picture. Every screenshot, edited or not, reaches a model through here."""
    image = _upright(content, max_megapixels)
    if image.mode == "I;16":  # `convert` would clip it to white
        image = image.point(lambda level: level / 257)
    return _flattened(image.convert("RGBA")) if image.has_transparency_data else image.convert("RGB")


def _flattened(image: Image.Image) -> Image.Image:
    """On black or white, whichever shows what is drawn. Some captures leave the alpha channel unused, at zero."""
    alpha = image.getchannel("A")
    if alpha.getextrema() in ((0, 0), (255, 255)):
        return image.convert("RGB")
    outlines = ImageChops.subtract(alpha, ImageChops.offset(alpha, 1))
    is_light = outlines.getbbox() and ImageStat.Stat(image.convert("L"), outlines).mean[0] > 128
    flat = Image.new("RGB", image.size, "black" if is_light else "white")
    flat.paste(image, mask=alpha)
    return flat


def checked_size(content: bytes, max_megapixels: float) -> Size:
    """The size that `decode` gives. The whole picture is read, so that damage shows."""
    return Size(*_upright(content, max_megapixels).size)


def stated_size(content: bytes, max_megapixels: float) -> Size:
    """The upright size by the file's header alone, which costs next to nothing."""
    with _opened(content, max_megapixels) as image:
        exif = Image.Image.getexif(image)  # a PNG's own method would read the whole picture
        return Size(*image.size[:: -1 if exif.get(ExifTags.Base.Orientation) in _QUARTER_TURNS else 1])


def encode(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def name_of(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.{_suffix(content)}"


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
        raise InputError(f"the screenshot {name} is missing from {self.datasets[0]}; {remedy(self.datasets[0])}")

    def image(self, name: str) -> Image.Image:
        path = self.path(name)
        try:
            return decode(path.read_bytes())
        except InputError:
            raise InputError(f"the screenshot {path} is damaged; {remedy(path)}") from None
