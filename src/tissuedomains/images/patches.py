"""Square patches around spots, resampled by area.

Resampling is linear, so each block of the image is decoded once and adds its share to every
patch that overlaps it. Memory holds one block for each thread, whatever the image's size.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tissuedomains.core.arrays import Bools, Floats, Ints, Pixels
from tissuedomains.core.parallel import thread_map
from tissuedomains.core.progress import Progress
from tissuedomains.images.slide import Level, Slide

# Windows are converted in batches of about this many values, which stay in the CPU's cache.
BATCH_VALUES = 1 << 18


def on_image(centres: Floats, size: tuple[int, int]) -> Bools:
    """Which x, y centres lie on an image of this width and height."""
    return ((centres >= -0.5) & (centres <= np.array(size) - 0.5)).all(axis=1)


def read_patches(
    slide: Slide, centres: Floats, diameter: float, side: int, progress: Progress | None = None
) -> Floats:
    """Spots × channels × side × side, around x, y centres in full-resolution pixels.

    A patch that crosses the image's edge is cut there and stretched, so that no invented pixel
    enters it. The centres must lie on the image.
    """
    level = slide.coarsest_level(diameter / side)
    size = np.array([level.width, level.height])
    zoom = size / np.array(slide.size)
    half = max(diameter, 1.0) / 2
    lows = np.maximum((centres + 0.5 - half) * zoom, 0)
    highs = np.minimum((centres + 0.5 + half) * zoom, size)

    def add_block(task: tuple[tuple[slice, slice], Ints]) -> tuple[Ints, Floats]:
        (rows, columns), spots = task
        corner = np.array([columns.start, rows.start])
        pixels = level.read(rows, columns, slide.channels)
        return spots, _resample(pixels, lows[spots] - corner, highs[spots] - corner, side)

    tasks = list(spots_by_block(level, lows, highs))
    patches = np.zeros((len(centres), len(slide.channels), side, side), np.float32)
    for spots, shares in (progress or Progress()).track(thread_map(add_block, tasks), len(tasks)):
        patches[spots] += shares
    return patches


def spots_by_block(
    level: Level, lows: Floats, highs: Floats
) -> Iterator[tuple[tuple[slice, slice], Ints]]:
    shape = np.array(level.block[::-1])
    first, last = (lows // shape).astype(int), np.ceil(highs / shape).astype(int) - 1
    across = -(-level.width // level.block[1])
    numbers: list[Ints] = []
    spots: list[Ints] = []
    for step in np.ndindex(*((last - first).max(axis=0) + 1)):
        reached = np.flatnonzero((first + step <= last).all(axis=1))
        numbers.append((first[reached] + step) @ [1, across])
        spots.append(reached)
    number = np.concatenate(numbers)
    order = np.argsort(number, kind="stable")
    used, starts = np.unique(number[order], return_index=True)
    blocks: Sequence[tuple[slice, slice]] = level.blocks()
    return zip(
        (blocks[i] for i in used), np.split(np.concatenate(spots)[order], starts[1:]), strict=True
    )


def _resample(pixels: Pixels, lows: Floats, highs: Floats, side: int) -> Floats:
    """The share of each patch that lies within `pixels`."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels, nan=0, posinf=0, neginf=0)
    lefts, across = _overlaps(lows[:, 0], highs[:, 0], pixels.shape[2], side)
    tops, down = _overlaps(lows[:, 1], highs[:, 1], pixels.shape[1], side)
    windows = sliding_window_view(pixels, (down.shape[2], across.shape[2]), axis=(1, 2))
    windows = np.moveaxis(windows, 0, 2)
    batch = max(1, BATCH_VALUES // windows[0, 0].size)
    shares = []
    for start in range(0, len(lows), batch):
        part = slice(start, start + batch)
        values = windows[tops[part], lefts[part]].astype(np.float32)
        shares.append(down[part, None] @ values @ across[part, None].mT)
    return np.concatenate(shares)


def _overlaps(lows: Floats, highs: Floats, length: int, side: int) -> tuple[Ints, Floats]:
    """Along one axis: each window's first pixel, and each pixel's share of each output cell."""
    spans = np.ceil(np.minimum(highs, length)) - np.floor(np.maximum(lows, 0))
    width = int(np.clip(spans.max(), 1, length))
    starts = np.clip(np.floor(lows), 0, length - width).astype(int)
    return starts, pixel_shares(lows - starts, highs - starts, width, side)


def pixel_shares(lows: Floats, highs: Floats, n_pixels: int, side: int) -> Floats:
    cell = ((highs - lows) / side)[:, None]
    edges = (lows[:, None] + cell * np.arange(side + 1)).astype(np.float32)
    covered = np.clip(edges[..., None] - np.arange(n_pixels, dtype=np.float32), 0, 1)
    return np.diff(covered, axis=1) / cell[..., None].astype(np.float32)
