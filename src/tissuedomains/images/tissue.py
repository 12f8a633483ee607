"""Telling tissue from the empty slide around it."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Bools, Floats, Pixels

MASK_SIDE = 256
EMPTY_BORDER_SHARE = 0.75
GLASS_TEXTURE = 0.5
# As shares of the brightest pixel.
LEAST_TEXTURE, LEAST_STAIN = 0.015, 0.12


@dataclass(frozen=True)
class Tissue:
    mask: Bools
    stands_out: bool
    """Whether the tissue lies on a plain background, without which `mask` means little."""
    is_brightfield: bool


def find_tissue(planes: Pixels) -> Tissue:
    """Mark what differs from the colour of the border, on a reduced channels × rows × columns."""
    step = max(-(-max(planes.shape[1:]) // MASK_SIDE), 3)
    step = min(step, *planes.shape[1:])
    small, spreads = _squares(planes, step)
    border = np.ones(small.shape[1:], bool)
    border[1:-1, 1:-1] = False
    background = np.median(small[:, border], axis=1)[:, None, None]
    # The root keeps a few bright spots from claiming the threshold.
    difference = np.linalg.norm(small - background, axis=0) ** 0.5
    mask = difference > otsu(difference.ravel())
    # A stained region within tissue also differs from the border, but only glass is smooth.
    texture = spreads.sum(axis=0)
    stands_out = (
        mask.any()
        and (~mask[border]).mean() > EMPTY_BORDER_SHARE
        and texture[~mask].mean() < GLASS_TEXTURE * texture[mask].mean()
    )
    is_bright = stands_out and len(small) == 3 and small[:, mask].mean() < background.mean()
    return Tissue(mask, bool(stands_out), bool(is_bright))


def stained(planes: Pixels, side: int) -> Bools:
    """Which squares of `side` pixels hold tissue, on a slide that may be full or empty."""
    colours, spreads = _squares(planes, side)
    _, height, width = colours.shape
    is_textured = spreads.max(axis=0) > LEAST_TEXTURE * float(planes.max())
    tissue = find_tissue(planes)
    if tissue.stands_out:
        zoom = np.array(tissue.mask.shape) / planes.shape[1:]
        rows, columns = (
            (np.arange(n) + 0.5) * side * by for n, by in zip((height, width), zoom, strict=True)
        )
        return is_textured & tissue.mask[np.ix_(rows.astype(int), columns.astype(int))]
    # Glass is grey and bright, whatever its noise.
    return is_textured & (colours.min(axis=0) < (1 - LEAST_STAIN) * np.percentile(planes, 99))


def _squares(planes: Pixels, side: int) -> tuple[Floats, Floats]:
    """Each channel's mean and standard deviation in squares of `side` pixels."""
    height, width = (length // side for length in planes.shape[1:])
    bands = planes[:, : height * side, : width * side].reshape(len(planes), height, side, -1)
    sums = np.zeros((2, len(planes), height, width * side))
    for row in np.moveaxis(bands, 2, 0):
        sums[0] += row
        sums[1] += np.square(row, dtype=float)
    means, squares = sums.reshape(2, -1, height, width, side) @ np.full(side, side**-2.0)
    return means, np.sqrt(np.maximum(squares - means**2, 0))


def otsu(values: Floats) -> float:
    """The threshold that leaves the least variance on its two sides."""
    ordered = np.sort(values).astype(np.float64)
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(ordered) - below))
    return float(ordered[between.argmax() if len(between) else 0])
