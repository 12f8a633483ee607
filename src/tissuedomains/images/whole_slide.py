"""Scanners' own formats, through OpenSlide."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.limits import check_size
from tissuedomains.images.slide import COLOUR_NAMES, Level, Slide, new_slide


def whole_slide(handle: Any, name: str) -> Slide:
    """`handle` is an open `openslide.OpenSlide`."""
    check_size(name, "pixels", handle.dimensions[0] * handle.dimensions[1])
    background = "#" + handle.properties.get("openslide.background-color", "FFFFFF")

    def level(index: int) -> Level:
        def read(rows: slice, columns: slice, channels: Sequence[int]) -> Pixels:
            corner = [round(at.start * handle.level_downsamples[index]) for at in (columns, rows)]
            size = (columns.stop - columns.start, rows.stop - rows.start)
            region = handle.read_region(corner, index, size)
            # Unscanned areas are transparent.
            picture = Image.new("RGB", size, background)
            picture.paste(region, mask=region)
            return np.asarray(picture).transpose(2, 0, 1)[list(channels)]

        width, height = handle.level_dimensions[index]
        return Level(height, width, read)

    microns = float(handle.properties.get("openslide.mpp-x", 0)) or None
    return new_slide(name, [level(i) for i in range(handle.level_count)], 3, COLOUR_NAMES, microns)
