"""Any rectangle of a slide, at any resolution."""

from collections.abc import Sequence

import numpy as np

from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.core.parallel import thread_map
from tissuedomains.images.slide import BLOCK, Level, Slide


def resized_level(slide: Slide, downsample: float) -> Level:
    """The slide with pixels `downsample` times as wide. Floats, unless it is 8-bit colour."""
    from PIL import Image

    source = slide.coarsest_level(downsample)
    width, height = (max(round(side / downsample), 1) for side in slide.size)
    steps = (source.height / height, source.width / width)

    def read(rows: slice, columns: slice, channels: Sequence[int]) -> Pixels:
        # The filter reaches one output pixel beyond the rectangle.
        (top, bottom), (left, right) = (
            (max(int((span.start - 1) * step) - 1, 0), min(int((span.stop + 1) * step) + 2, limit))
            for span, step, limit in zip(
                (rows, columns), steps, (source.height, source.width), strict=True
            )
        )
        pixels = source.read(slice(top, bottom), slice(left, right), channels)
        box = (
            columns.start * steps[1] - left,
            rows.start * steps[0] - top,
            min(columns.stop * steps[1], source.width) - left,
            min(rows.stop * steps[0], source.height) - top,
        )
        size = (columns.stop - columns.start, rows.stop - rows.start)
        planes = pixels if pixels.dtype == np.uint8 else np.nan_to_num(pixels.astype(np.float32))
        return np.stack(
            [
                np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR, box))
                for plane in planes
            ]
        )

    side = int(np.clip(4 * BLOCK / steps[0], 16, BLOCK))
    return Level(height, width, read, (side, side))


def read_padded(level: Level, top: int, left: int, side: int, channels: tuple[int, ...]) -> Pixels:
    """A square that may cross the edge, beyond which the image is mirrored."""
    rows, columns = (
        slice(max(start, 0), min(start + side, limit))
        for start, limit in ((top, level.height), (left, level.width))
    )
    padding = [(0, 0)] + [
        (span.start - start, start + side - span.stop)
        for span, start in ((rows, top), (columns, left))
    ]
    return np.pad(level.read(rows, columns, channels), padding, mode="symmetric")


def reduced(slide: Slide, longest_side: int) -> Floats:
    """Channels × rows × columns of the whole slide, no longer than `longest_side`."""
    level = resized_level(slide, max(max(slide.size) / longest_side, 1))
    planes = np.empty((len(slide.channels), level.height, level.width), np.float32)
    blocks = level.blocks()
    parts = thread_map(lambda block: level.read(*block, slide.channels), blocks)
    for (rows, columns), part in zip(blocks, parts, strict=True):
        planes[:, rows, columns] = part
    return planes
