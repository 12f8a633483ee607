"""PNG, JPEG and other pictures without tiles."""

import struct
from functools import cache
from pathlib import Path
from threading import Lock
from typing import IO, Any

import numpy as np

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
PNG_HEADER = struct.Struct(">8s8xIIBB")
PNG_SIGNATURE, PNG_COLOUR_TYPES = b"\x89PNG\r\n\x1a\n", (2, 6)
FORMATS = ("PNG", "JPEG", "BMP", "JPEG2000")
_LIMIT_LOCK = Lock()


def _open(file: IO[bytes]) -> Any:
    """Open with our size limit in place of Pillow's, which is smaller than many scans."""
    from PIL import Image

    with _LIMIT_LOCK:
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            picture = Image.open(file, formats=FORMATS)
        finally:
            Image.MAX_IMAGE_PIXELS = limit
    _check_size(file, picture.width * picture.height * len(picture.getbands()))
    return picture


def _check_size(file: IO[bytes], n_values: int) -> None:
    check_size(getattr(file, "name", "The picture"), "pixel values in one piece", n_values)


def decode_picture(file: IO[bytes], reduction: int = 1) -> Pixels:
    """Rows × columns, or rows × columns × 3. Only a JPEG can be reduced as it is decoded."""
    signature, width, height, bits, kind = PNG_HEADER.unpack(
        file.read(PNG_HEADER.size).ljust(PNG_HEADER.size)
    )
    file.seek(0)
    if signature == PNG_SIGNATURE and kind in PNG_COLOUR_TYPES:
        # Pillow takes twice as long, and keeps only the high byte of 16-bit colour.
        from imagecodecs import png_decode, spng_decode

        _check_size(file, 3 * width * height)
        # libpng prints remarks on harmless oddities, and libspng lacks 16-bit colour.
        decode = spng_decode if bits == 8 else png_decode
        return np.ascontiguousarray(decode(file.read())[..., :3])
    picture = _open(file)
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
