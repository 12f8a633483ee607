"""How groups of spots lie towards each other: on top of each other, side by side, or among."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from tissuedomains.core.arrays import Bools, Floats, Ints

MOST_SPOTS = 8_000
WINDOWS = 24
NEIGHBOURS = 16
# Fewer expected events than this prove nothing.
LEAST_EXPECTED = 8
# No two spots of one grid are closer than this share of its pitch.
CRAMPED = 0.45


class Layout(Enum):
    STACKED = auto()
    """Spots keep their distance from their own group only, as in sections laid over each other."""
    INTERLEAVED = auto()
    """Spots keep their distance from every group alike, as cell types do in one section."""
    MIXED = auto()
    """The groups cover the same ground, and the distances do not tell which of those it is."""
    ADJOINING = auto()
    APART = auto()


@dataclass(frozen=True)
class Neighbourhoods:
    """Some spots, and the nearest of those to each."""

    rows: Ints
    places: Floats
    distances: Floats
    neighbours: Ints

    @classmethod
    def among(cls, places: Floats, rows: Ints, frames: Ints | None) -> Neighbourhoods:
        own = places[rows].astype(float)
        if frames is not None:
            own[:, 0] += frames[rows] * 3 * np.ptp(own, axis=0).max()
        distances, neighbours = KDTree(own).query(own, min(NEIGHBOURS + 1, len(own)))
        # Among spots at one place, a spot need not be its own first neighbour.
        is_self = neighbours == np.arange(len(own))[:, None]
        is_self[~is_self.any(axis=1), 0] = True
        shape = (len(own), -1)
        return cls(
            rows, own, distances[~is_self].reshape(shape), neighbours[~is_self].reshape(shape)
        )

    def are_alike(self, groups: Ints) -> Bools:
        return groups[self.neighbours] == groups[:, None]


@dataclass(frozen=True)
class Plan:
    """A look at where the spots lie, cheap at any size and always the same."""

    places: Floats
    frames: Ints | None = None
    """Each spot's section, where that is known. Spots are only compared within one."""

    @cached_property
    def _placed(self) -> Ints:
        n_spots = len(self.places)
        rows = np.arange(n_spots)
        if n_spots > MOST_SPOTS:
            rows = np.random.default_rng(0).choice(n_spots, MOST_SPOTS, replace=False)
        return rows[np.isfinite(self.places[rows]).all(axis=1)]

    @property
    def is_telling(self) -> bool:
        placed = self.places[self._placed]
        return len(placed) > NEIGHBOURS and bool(np.ptp(placed, axis=0).any())

    @cached_property
    def overview(self) -> Neighbourhoods:
        """Spots from all over."""
        return Neighbourhoods.among(self.places, self._placed, self.frames)

    @cached_property
    def close_up(self) -> Neighbourhoods:
        """Every spot of some small squares, so that true nearest neighbours are among them."""
        if len(self.places) <= MOST_SPOTS:
            return self.overview
        area_per_spot = np.pi * np.median(self.overview.distances[:, -1]) ** 2 / NEIGHBOURS
        side = np.sqrt(area_per_spot * MOST_SPOTS**2 / len(self.places) / WINDOWS) or 1.0
        squares = np.floor(self.places[:, 0] / side, dtype=float) * 1_000_003
        squares += np.floor(self.places[:, 1] / side)
        if self.frames is not None:
            squares += self.frames / (self.frames.max() + 1.0)
        rows = np.flatnonzero(np.isin(squares, squares[self._placed[:WINDOWS]]))
        if not NEIGHBOURS < len(rows) < 20 * MOST_SPOTS:
            return self.overview
        return Neighbourhoods.among(self.places, rows, self.frames)

    @property
    def share_coinciding(self) -> float:
        """The share of spots that lie exactly where another does."""
        return float((self.close_up.distances[:, 0] == 0).mean())

    @property
    def is_one_grid(self) -> bool:
        """Whether the spots form one regular grid, which leaves no room for a second section."""
        distances = self.close_up.distances
        pitch = np.median(distances[:, 0])
        is_regular = (distances[:, 0] > 0.8 * pitch) & (distances[:, 2] < 1.25 * pitch)
        return bool(is_regular.mean() > 0.6 and (distances[:, 0] < CRAMPED * pitch).mean() < 0.01)

    def layout(self, groups: Ints) -> Layout:
        """`groups` numbers every spot."""
        close = groups[self.close_up.rows]
        if self.grids_collide(close) or self.is_stacked(close):
            return Layout.STACKED
        broad = groups[self.overview.rows]
        if not _cover_the_same_ground(self.overview, broad):
            return Layout.ADJOINING if _adjoin(self.overview, broad) else Layout.APART
        return Layout.INTERLEAVED if _keep_their_distance(self.close_up, close) else Layout.MIXED

    def overlap(self, groups: Ints) -> float:
        """The share of a typical group's neighbours that are of another, in the close-up."""
        foreign = 1 - self.close_up.are_alike(groups).mean(axis=1)
        return float(np.median(np.bincount(groups, foreign) / np.bincount(groups)))

    def grids_collide(self, groups: Ints) -> bool:
        """Whether each group of the close-up is a grid, and they overlap, however little."""
        near = self.close_up
        own = np.where(near.are_alike(groups), near.distances, np.inf).min(axis=1)
        pitch = pd.Series(own).groupby(groups).transform("median").to_numpy()
        is_regular = np.mean((own > 0.85 * pitch) & (own < 1.15 * pitch)) > 0.9
        cramped = (near.distances[:, 0] < CRAMPED * pitch) & (own > 0.85 * pitch)
        return bool(is_regular and cramped.sum() >= LEAST_EXPECTED)

    def is_stacked(self, groups: Ints) -> bool:
        """`groups` numbers the spots of the close-up.

        Two cells of a section cannot overlap, and cells of two sections can. So in a stack, the
        closest pairs are of one group far less often than their surroundings would have it.
        """
        near = self.close_up
        alike, nearest = near.are_alike(groups), near.distances[:, :1]
        is_tied = near.distances <= 1.05 * nearest
        observed = (alike & is_tied).sum(axis=1) / is_tied.sum(axis=1)
        expected = alike.mean(axis=1)
        if self.share_coinciding > 0.2:
            # In a tall stack of one grid, all of a spot's neighbours lie exactly on it.
            expected = np.maximum(expected, np.bincount(groups)[groups] / len(groups))
        mixed = np.flatnonzero(alike.mean(axis=1) < 0.8)
        order = mixed[np.argsort(nearest[mixed, 0], kind="stable")]
        # Both spots of a close pair report it.
        found, due = np.cumsum(observed[order]) / 2, np.cumsum(expected[order]) / 2
        is_rare = (due >= LEAST_EXPECTED) & (found < due / 8)
        return bool((is_rare | ((found < 0.6 * due) & (due - found > 5 * np.sqrt(due)))).any())


def _keep_their_distance(near: Neighbourhoods, groups: Ints) -> bool:
    """Whether spots come close to other groups' spots less often than by chance."""
    foreign = ~near.are_alike(groups)
    mixed = (foreign.mean(axis=1) > 0.2) & (near.distances[:, -1] > 0)
    distances, foreign = near.distances[mixed], foreign[mixed]
    reach = np.where(foreign, distances, np.inf).min(axis=1) / distances[:, -1]
    # Uniform between 0 and 1, if the groups know nothing of each other.
    chance = 1 - (1 - reach**2) ** foreign.sum(axis=1)
    levels = np.array([0.01, 0.02, 0.05, 0.1, 0.2])
    found, due = (chance[:, None] < levels).sum(axis=0) / 2, levels * len(chance) / 2
    return bool(((found < 0.6 * due) & (due - found > 2.5 * np.sqrt(due))).any())


def _cover_the_same_ground(near: Neighbourhoods, groups: Ints) -> bool:
    """Whether a fair part of some group has other groups' spots on all four sides."""
    offsets = near.places[near.neighbours] - near.places[:, None]
    sides = 2 * (offsets[..., 0] > 0) + (offsets[..., 1] > 0)
    foreign = ~near.are_alike(groups)
    is_inside = np.all([(foreign & (sides == side)).any(axis=1) for side in range(4)], axis=0)
    is_inside |= foreign[:, 0] & (near.distances[:, 0] == 0)
    inside, sizes = np.bincount(groups, is_inside), np.bincount(groups)
    return bool(((inside >= 5) & (inside > 0.04 * sizes)).any() or is_inside.mean() > 0.1)


def _adjoin(near: Neighbourhoods, groups: Ints) -> bool:
    """Whether most groups share a border, not just a corner, with another."""
    is_close = near.distances <= 1.25 * np.median(near.distances[:, 5])
    touching = np.bincount(groups, (is_close & ~near.are_alike(groups)).any(axis=1))
    sizes = np.bincount(groups)
    return bool(np.mean((touching > 0.2 * np.sqrt(sizes))[sizes > 0]) > 0.5)
