"""Scanners' own formats, through OpenSlide."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.limits import check_size
from tissuedomains.images.slide import COLOUR_NAMES, Level, Slide, new_slide


def whole_slide(handle: Any, name: str) -> Slide:
    """The scanned area alone, as QuPath shows it. `handle` is an open `openslide.OpenSlide`."""
    left, top, width, height = (
        int(handle.properties.get(f"openslide.bounds-{bound}", whole))
        for bound, whole in zip(
            ("x", "y", "width", "height"), (0, 0, *handle.dimensions), strict=True
        )
    )
    check_size(name, "pixels", width * height)
    background = "#" + handle.properties.get("openslide.background-color", "FFFFFF")

    def level(index: int) -> Level:
        step = handle.level_downsamples[index]

        def read(rows: slice, columns: slice, channels: Sequence[int]) -> Pixels:
            corner = (left + round(columns.start * step), top + round(rows.start * step))
            size = (columns.stop - columns.start, rows.stop - rows.start)
            region = handle.read_region(corner, index, size)
            # Unscanned areas are transparent.
            picture = Image.new("RGB", size, background)
            picture.paste(region, mask=region)
            return np.asarray(picture).transpose(2, 0, 1)[list(channels)]

        shares = np.divide((width, height), handle.dimensions)
        across, down = np.rint(shares * handle.level_dimensions[index]).clip(1).astype(int).tolist()
        return Level(down, across, read)

    microns = float(handle.properties.get("openslide.mpp-x", 0)) or None
    levels = [level(index) for index in range(handle.level_count)]
    return replace(new_slide(name, levels, 3, COLOUR_NAMES, microns), corner=(left, top))
