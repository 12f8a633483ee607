"""Domains as areas: each pixel of the tissue goes to its nearest spot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.spatial.graph import nearest_spots
from tissuedomains.spatial.sampling import even_rows

# Odd, so that no pixel of a square grid lies midway between two spots.
PIXELS_PER_SPACING = 5
FEWEST_PIXELS_PER_SPACING = 3
# A large section gets the coarser raster, and one that is mostly empty a coarser one still.
USUAL_PIXELS, MOST_PIXELS, MOST_PIXELS_PER_SPOT = 1e6, 4e7, 30
# In spacings: gaps up to twice this are closed, and the outer edge is then drawn back.
REACH, EDGE = 1.5, 0.6
PROBES, FEWEST_PROBES = 5000, 20
# A label has its own spacing between these multiples of the section's.
LOOSE, LOOSEST = 1.2, 4
# So few spots, so many of the tissue's widths away, are misplaced.
STRAY_SHARE, STRAY_WIDTHS = 0.005, 5
# A staircase is 4/π times as long as its line, averaged over directions.
STAIRCASE = np.pi / 4


@dataclass(frozen=True)
class Territory:
    codes: Ints
    """Rows × columns: a label's code, or -1 off the tissue. The rim is off the tissue."""
    origin: Floats
    pixel: float
    spacing: float
    """The usual distance from a spot to its fourth neighbour."""
    bounds: Floats
    """The lowest and highest coordinates. A stray spot is drawn in to them."""

    @cached_property
    def crossings(self) -> tuple[Ints, Ints]:
        """The pairs of adjoining pixels whose codes differ, as places in the flat raster."""
        flat, steps = self.codes.ravel(), (1, self.codes.shape[1])
        across, down = (np.flatnonzero(flat[:-step] != flat[step:]) for step in steps)
        return np.concatenate([across, down]), np.concatenate([across + 1, down + steps[1]])

    def pixels_of(self, coordinates: Floats) -> Ints:
        """Places in the flat raster."""
        columns, rows = (
            np.rint((coordinates.clip(*self.bounds) - self.origin) / self.pixel).astype(int).T
        )
        return rows * self.codes.shape[1] + columns

    def areas(self, count: int) -> Floats:
        return np.bincount(self.codes.ravel() + 1, minlength=count + 1)[1:] * self.pixel**2

    def borders(self, count: int) -> Floats:
        """Labels × labels: the length of their shared border."""
        first, second = (self.codes.take(side).astype(int) + 1 for side in self.crossings)
        pairs = np.bincount(first * (count + 1) + second, minlength=(count + 1) ** 2)
        pairs = pairs.reshape(count + 1, -1)[1:, 1:]
        return (pairs + pairs.T) * self.pixel * STAIRCASE

    def between(self, some: Ints, others: Ints) -> Bools:
        """Which `crossings` lead from one of some codes to one of the others."""
        first, second = (self.codes.take(side) for side in self.crossings)
        return (np.isin(first, some) & np.isin(second, others)) | (
            np.isin(first, others) & np.isin(second, some)
        )

    def nearest_border(
        self, coordinates: Floats, among: Bools | None = None
    ) -> tuple[Floats, Ints]:
        """The distance to the nearest of these `crossings`, or of all, and a pixel beside it."""
        sides = np.concatenate([side if among is None else side[among] for side in self.crossings])
        border, own = (
            np.array(np.divmod(pixels, self.codes.shape[1]))
            for pixels in (sides, self.pixels_of(coordinates))
        )
        both = np.hstack([border, own])
        corner = both.min(axis=1, keepdims=True)
        is_far = np.ones(np.ptp(both, axis=1) + 1, bool)
        is_far[*border - corner] = False
        nearest = _feature_transform(is_far)[:, *own - corner] + corner
        offsets = nearest[::-1].T * self.pixel + self.origin - coordinates.clip(*self.bounds)
        distances = np.hypot(*offsets.T) + self.pixel / 2
        return distances, nearest[0] * self.codes.shape[1] + nearest[1]


def territory(coordinates: Floats, labels: Ints, parts: Ints | None = None) -> Territory:
    """Spots with the code -1 hold their ground, and leave a hole.

    With `parts`, which divide the labels, the same areas carry those codes instead.
    """
    coordinates = coordinates.clip(*(bounds := _bounds(coordinates)))
    usual, spacings = _spacings(coordinates, labels)
    if parts is not None:
        spacings, labels = spacings[labels_of_parts(labels, parts)], parts
    sides = np.ptp(coordinates, axis=0) + 2 * (REACH + 1) * spacings.max()
    most = np.clip(MOST_PIXELS_PER_SPOT * len(labels), 4 * USUAL_PIXELS, MOST_PIXELS)
    pixel = max(
        np.clip(
            np.sqrt(sides.prod() / USUAL_PIXELS),
            usual / PIXELS_PER_SPACING,
            usual / FEWEST_PIXELS_PER_SPACING,
        ),
        np.sqrt(sides.prod() / most),
        sides.max() * 20 / most,
    )
    spacings = np.maximum(spacings / pixel, 2).astype(np.float32)
    margin = np.ceil(REACH * spacings.max()) + 2
    origin = coordinates.min(axis=0) - margin * pixel
    columns, rows = np.rint((coordinates - origin) / pixel).astype(int).T
    seeds = np.full((int(rows.max() + margin + 1), int(columns.max() + margin + 1)), -2, np.int32)
    seeds[rows, columns] = labels
    nearest, squared = _nearest(seeds > -2)
    codes = seeds.take(nearest)
    spacing = spacings[codes]
    if np.ptp(spacings):
        # The gaps between loose tissue and dense are as wide as those within the loose.
        spacing = ndimage.maximum_filter(spacing, 2 * int(spacings.max()) + 1)
    beyond, depths = _nearest(squared > (REACH * spacing) ** 2)
    codes[(depths <= ((REACH - EDGE) * spacing.take(beyond)) ** 2) & (squared > 0)] = -1
    return Territory(codes, origin, float(pixel), usual, bounds)


def labels_of_parts(labels: Ints, parts: Ints) -> Ints:
    """Each part's label, and then -1 for the part -1."""
    found = np.full(parts.max() + 2, -1)
    found[parts] = labels
    return found


def _bounds(coordinates: Floats) -> Floats:
    """One misplaced spot would otherwise leave the tissue a few pixels of the raster."""
    probes = coordinates[even_rows(len(coordinates), 10 * PROBES)]
    low, high = np.quantile(probes, [STRAY_SHARE, 1 - STRAY_SHARE], axis=0, method="nearest")
    reach = STRAY_WIDTHS * (high - low).max() or np.inf
    return np.array([low - reach, high + reach])


def _spacings(coordinates: Floats, labels: Ints) -> tuple[float, Floats]:
    """The usual distance to the fourth neighbour: overall, and for each code with -1 last.

    Loose tissue, such as fat beside a tumour, would fall apart at the section's spacing.
    """
    probes = even_rows(len(labels), PROBES)
    distances = nearest_spots(coordinates, 4, probes)[0].max(axis=1, initial=0)
    usual = float(np.median(distances)) or float(np.ptp(coordinates, axis=0).max()) / 100 or 1.0
    spacings = np.full(int(labels.max()) + 2, usual)
    codes, sizes = np.unique(labels[probes], return_counts=True)
    for code in codes[(sizes >= FEWEST_PROBES) & (codes >= 0)]:
        spacings[code] = np.median(distances[labels[probes] == code])
    return usual, np.where(spacings > LOOSE * usual, spacings.clip(max=LOOSEST * usual), usual)


def _nearest(is_wanted: Bools) -> tuple[Ints, Floats]:
    """For each pixel: the nearest wanted one in the flat raster, and its squared distance."""
    rows, columns = _feature_transform(~is_wanted)
    nearest = rows * is_wanted.shape[1] + columns
    rows -= np.arange(len(rows), dtype=np.int32)[:, None]
    columns -= np.arange(rows.shape[1], dtype=np.int32)
    return nearest, np.square(rows, dtype=np.float32) + np.square(columns, dtype=np.float32)


def _feature_transform(is_far: Bools) -> Ints:
    return ndimage.distance_transform_edt(is_far, return_distances=False, return_indices=True)
