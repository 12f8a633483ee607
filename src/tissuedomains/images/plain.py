"""PNG, JPEG and other pictures without tiles."""

from functools import cache
from pathlib import Path
from threading import Lock
from typing import IO

import numpy as np
from PIL import Image

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.limits import check_size
from tissuedomains.images.slide import (
    COLOUR_NAMES,
    Level,
    Slide,
    array_level,
    array_slide,
    new_slide,
)

JPEG_REDUCTIONS = (1, 2, 4, 8)
PNG_BIT_DEPTH_AT = 24
FORMATS = ("PNG", "JPEG", "BMP", "JPEG2000")
_LIMIT_LOCK = Lock()


def _open(file: IO[bytes]) -> Image.Image:
    """Open with our size limit in place of Pillow's, which is smaller than many scans."""
    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            picture = Image.open(file, formats=FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = limit
    size = picture.width * picture.height * len(picture.getbands())
    check_size(getattr(file, "name", "The picture"), "pixel values in one piece", size)
    return picture


def decode_picture(file: IO[bytes], reduction: int = 1) -> Pixels:
    """Rows × columns, or rows × columns × 3. Only a JPEG can be reduced as it is decoded."""
    start = file.read(PNG_BIT_DEPTH_AT + 1)
    file.seek(0)
    picture = _open(file)
    if picture.format == "PNG" and start[PNG_BIT_DEPTH_AT] == 16 and "RGB" in picture.mode:
        import imagecodecs  # Pillow would keep only the high byte of 16-bit colour.

        file.seek(0)
        return imagecodecs.png_decode(file.read())[..., :3]
    picture.draft(None, (picture.width // reduction, picture.height // reduction))
    is_plain = picture.mode == "RGB" or (len(picture.getbands()) == 1 and picture.mode != "P")
    return np.asarray(picture if is_plain else picture.convert("RGB"))


def open_picture(path: Path) -> Slide:
    with path.open("rb") as file:
        picture = _open(file)
        if picture.format != "JPEG":
            file.seek(0)
            return array_slide(decode_picture(file), str(path))
    reductions = [r for r in JPEG_REDUCTIONS if r == 1 or min(picture.size) >= 64 * r]
    levels = [_jpeg_level(path, picture.size, reduction) for reduction in reductions]
    is_grey = picture.mode == "L"
    return new_slide(str(path), levels, 1 if is_grey else 3, COLOUR_NAMES)


def _jpeg_level(path: Path, size: tuple[int, int], reduction: int) -> Level:
    lock = Lock()

    @cache
    def decode() -> Level:
        with path.open("rb") as file:
            return array_level(np.atleast_3d(decode_picture(file, reduction)).transpose(2, 0, 1))

    def decoded() -> Level:
        with lock:
            return decode()

    width, height = (-(-side // reduction) for side in size)
    return Level(height, width, lambda *region: decoded().read(*region))
