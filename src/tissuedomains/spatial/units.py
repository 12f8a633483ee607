"""Distances of a section in its own coordinates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Floats
from tissuedomains.spatial.graph import nearest_spots
from tissuedomains.spatial.sampling import even_rows

PROBES = 5000
# On an array the second nearest spot is as near as the nearest, and among cells it is not.
# Packed beads lie between these ratios, and go with either.
GRID, SCATTERED = 1.1, 1.16
# Tissues differ this much in how densely their cells lie. Visium and ST arrays differ by 2.
MATCHED_RATIO = 2.5


def _nearest_distances(coordinates: Floats, count: int) -> Floats:
    return nearest_spots(coordinates, count, even_rows(len(coordinates), PROBES))[0]


def spot_pitch(coordinates: Floats) -> float:
    """The usual distance from a spot to the nearest other position."""
    if len(coordinates) < 2:
        return 1.0
    if pitch := float(np.median(_nearest_distances(coordinates, 1))):
        return pitch
    return spot_pitch(np.unique(coordinates, axis=0))


@dataclass(frozen=True)
class Resolution:
    """How much tissue one row of a section stands for."""

    irregularity: float
    """The usual distance to the second nearest spot, over that to the nearest."""
    microns: float | None
    """Between neighbours, if the coordinates' unit is known."""

    @property
    def is_grid(self) -> bool:
        return self.irregularity < GRID

    def matches(self, other: Resolution) -> bool:
        if self.microns and other.microns:
            return 1 / MATCHED_RATIO < self.microns / other.microns < MATCHED_RATIO
        low, high = sorted([self.irregularity, other.irregularity])
        return not (low < GRID and high > SCATTERED)

    def __str__(self) -> str:
        spacing = f"{self.microns:.3g} µm apart" if self.microns else "at an unknown scale"
        return f"{'spots on a grid' if self.is_grid else 'single cells'} {spacing}"


def resolution(coordinates: Floats, microns_per_unit: float | None) -> Resolution:
    distances = np.median(_nearest_distances(coordinates, 4), axis=0)
    irregularity = float(distances[:2].max() / distances[0]) if distances[0] else GRID
    return Resolution(irregularity, microns_per_unit and float(distances[-1] * microns_per_unit))
