"""Distances of a section in its own coordinates."""

import numpy as np

from tissuedomains.core.arrays import Floats
from tissuedomains.spatial.graph import nearest_spots


def spot_pitch(coordinates: Floats) -> float:
    """The usual distance from a spot to the nearest other position."""
    positions = np.unique(coordinates, axis=0)
    if len(positions) < 2:
        return 1.0
    return float(np.median(nearest_spots(positions, 1)[0]))
