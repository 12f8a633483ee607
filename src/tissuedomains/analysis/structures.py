"""The connected pieces of each domain, and their shapes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tissuedomains.analysis.geometry import STAIRCASE, Territory, labels_of_parts
from tissuedomains.core.arrays import Floats, Ints, Sparse
from tissuedomains.spatial.graph import nearest_spots

# Pixels are too coarse to show every contact, and cut off specks of up to this many spots.
SPECK, N_NEIGHBOURS = 3, 10
# In spacings, and less than a square grid's diagonal.
BESIDE = 1.3


@dataclass(frozen=True)
class Structures:
    """Numbered from 0 by label, and the one with most spots first. Units are the coordinates'."""

    of_spots: Ints
    """-1 for a spot without a label."""
    table: pd.DataFrame
    borders: Sparse
    """Structures × labels: the length of their shared border."""


@dataclass(frozen=True)
class Runs:
    """A raster as runs of equal pixels, which are far fewer than the pixels."""

    starts: Ints
    pieces: Ints
    """Each run's connected piece. Piece 0 surrounds the tissue."""

    def pieces_at(self, pixels: Ints) -> Ints:
        return self.pieces[np.searchsorted(self.starts, pixels, "right") - 1]


def connected_runs(raster: Ints) -> Runs:
    """Pixels are connected through their sides. The raster's rim must have one value."""
    flat, width = raster.ravel(), raster.shape[1]
    starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
    # Two runs that overlap do so at the start of one of them.
    own, beside = (
        np.tile(np.arange(len(starts)), 2),
        np.concatenate([starts - width, starts + width]),
    )
    beside = beside.clip(0, len(flat) - 1)
    is_same = flat[beside] == flat[starts[own]]
    others = np.searchsorted(starts, beside[is_same], "right") - 1
    return Runs(starts, _components(own[is_same], others, len(starts)))


def find_structures(
    ground: Territory, coordinates: Floats, labels: Ints, count: int, parts: Ints | None = None
) -> Structures:
    """`ground` is the territory of these spots, whose `labels` are below `count`.

    With `parts`, it is that of those, and no structure spans two of them.
    """
    parts = labels if parts is None else parts
    runs, pieces = _pieces_of_spots(ground, coordinates, parts)
    sizes = np.bincount(pieces[labels >= 0], minlength=runs.pieces.max() + 1)
    codes, kept = np.zeros(len(sizes), int), np.flatnonzero(sizes)
    codes[pieces[labels >= 0]] = labels[labels >= 0]
    kept = kept[np.lexsort([-sizes[kept], codes[kept]])]
    numbers = np.full(len(sizes), -1)
    numbers[kept] = np.arange(len(kept))
    of_spots = np.where(labels >= 0, numbers[pieces], -1)

    first, second = ground.crossings
    own, facing = runs.pieces_at(np.concatenate([first, second])), np.concatenate([second, first])
    faced = labels_of_parts(labels, parts)[ground.codes.take(facing)]
    step = ground.pixel * STAIRCASE
    contacts = (np.full((faced >= 0).sum(), step), (own[faced >= 0], faced[faced >= 0]))
    at_edge = np.isin(kept, own[np.roll(own, len(first)) == 0])
    area, long, short = _moments(ground, runs, len(sizes))[:, kept]
    x, y = (np.bincount(of_spots + 1, axis)[1:] / sizes[kept] for axis in coordinates.T)
    columns = {
        "domain": codes[kept],
        "spots": sizes[kept],
        "area": area * ground.pixel**2,
        "perimeter": np.bincount(own, minlength=len(sizes))[kept].clip(4) * step,
        "length": 4 * np.sqrt(long) * ground.pixel,
        "width": 4 * np.sqrt(short) * ground.pixel,
        "compactness": area / (2 * np.pi * (long + short)),
        "x": x,
        "y": y,
        "at_edge": at_edge,
    }
    borders = sparse.csr_array(contacts, (len(sizes), count))[kept]
    return Structures(of_spots, pd.DataFrame(columns), borders)


def _pieces_of_spots(ground: Territory, coordinates: Floats, labels: Ints) -> tuple[Runs, Ints]:
    """A speck, or a spot whose pixel went to another label, joins a piece of its own beside it."""
    runs, pixels = connected_runs(ground.codes), ground.pixels_of(coordinates)
    pieces = runs.pieces_at(pixels)
    hidden = np.flatnonzero((ground.codes.take(pixels) != labels) & (labels >= 0))
    pieces[hidden] = runs.pieces.max() + 1 + np.arange(len(hidden))
    sizes = np.bincount(pieces, minlength=runs.pieces.max() + 1)
    specks = np.flatnonzero((sizes[pieces] <= SPECK) & (labels >= 0))
    if not len(specks) or len(labels) == 1:
        return runs, pieces
    distances, beside = nearest_spots(coordinates, N_NEIGHBOURS, specks)
    is_close = (distances < BESIDE * ground.spacing) & (labels[beside] == labels[specks, None])
    own, other = pieces[specks[np.nonzero(is_close)[0]]], pieces[beside[is_close]]
    # Each joins only its largest neighbour, so that it cannot bridge two structures.
    order = np.argsort(np.where(own == other, 0, -sizes[other]), kind="stable")
    chosen = order[np.unique(own[order], return_index=True)[1]]
    joined = _components(own[chosen], other[chosen], len(sizes))
    return Runs(runs.starts, joined[runs.pieces]), joined[pieces]


def _components(first: Ints, second: Ints, count: int) -> Ints:
    links = sparse.csr_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(links, directed=False)[1]


def _moments(ground: Territory, runs: Runs, count: int) -> Floats:
    """In pixels: each piece's area, and its variances along its long and its short axis."""
    lengths = np.diff(runs.starts, append=ground.codes.size).astype(float)
    rows, columns = np.divmod(runs.starts, ground.codes.shape[1])
    area = np.bincount(runs.pieces, lengths, count).clip(1)

    def mean(values: Floats | Ints) -> Floats:
        return np.bincount(runs.pieces, lengths * values, count) / area

    x, y = (axis - mean(axis)[runs.pieces] for axis in (columns + lengths / 2, rows))
    xx, yy, xy = mean(x * x + (lengths**2 - 1) / 12) + 1 / 12, mean(y * y) + 1 / 12, mean(x * y)
    gap = np.hypot((xx - yy) / 2, xy)
    return np.array([area, (xx + yy) / 2 + gap, (xx + yy) / 2 - gap])
