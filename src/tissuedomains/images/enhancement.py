"""Proust's enhancement of a sparse stain: keep the brightest pixels, and widen them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.core.parallel import thread_map
from tissuedomains.images.slide import Level, Slide

# The filter needs a margin around each block, and large blocks decode less of it twice.
BLOCK_GROWTH = 4


def enhance(slide: Slide, stains: Sequence[int], threshold: float, width: int) -> Slide:
    """Zero what is below the mean plus `threshold` SD, then take the maximum over a square.

    Both are defined on full-resolution pixels, so the result has that level alone.
    """
    from scipy import ndimage

    level = slide.levels[0]
    floors = dict(zip(stains, _floors(level, stains, threshold), strict=True))

    def read(rows: slice, columns: slice, channels: Sequence[int]) -> Pixels:
        top, left = max(rows.start - width, 0), max(columns.start - width, 0)
        bottom, right = min(rows.stop + width, level.height), min(columns.stop + width, level.width)
        pixels = np.array(level.read(slice(top, bottom), slice(left, right), channels))
        for plane, channel in zip(pixels, channels, strict=True):
            if channel in floors:
                plane[...] = ndimage.maximum_filter(
                    np.where(plane > floors[channel], plane, 0), width
                )
        return pixels[
            :, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]

    block = (level.block[0] * BLOCK_GROWTH, level.block[1] * BLOCK_GROWTH)
    return replace(slide, levels=(Level(level.height, level.width, read, block),))


def _floors(level: Level, stains: Sequence[int], threshold: float) -> Floats:
    def moments(block: tuple[slice, slice]) -> Floats:
        pixels = level.read(*block, stains).reshape(len(stains), -1).astype(np.float64)
        pixels = np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
        return np.stack([pixels.sum(axis=1), np.vecdot(pixels, pixels)])

    mean, square = np.sum(list(thread_map(moments, level.blocks())), axis=0) / (
        level.height * level.width
    )
    return mean + threshold * np.sqrt(np.maximum(square - mean**2, 0))
