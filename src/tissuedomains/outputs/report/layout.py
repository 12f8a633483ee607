"""Where the page draws a section's spots: on a 16-bit grid over their extent."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial import transforms
from tissuedomains.spatial.graph import nearest_spots
from tissuedomains.spatial.sampling import even_rows
from tissuedomains.spatial.units import PROBES, SCATTERED

GRID_SIDE = 65535
# Shares of the distance to the third neighbour, at which spots nearly touch and cells mostly do.
SPOT_RADIUS, CELL_RADIUS = 0.47, 0.6


@dataclass(frozen=True)
class Layout:
    shown: Ints
    """The rows that are drawn, in order."""
    places: Ints
    matrix: Floats
    """From the spots' coordinates to the grid."""
    radius: float
    is_cells: bool

    @classmethod
    def of(cls, coordinates: Floats, most: int | None = None) -> Self:
        shown = np.flatnonzero(np.isfinite(coordinates[:, :2]).all(axis=1))
        if most is not None and len(shown) > most:
            shown = np.sort(np.random.default_rng(0).permutation(shown)[:most])
        points = coordinates[shown, :2].astype(float)
        origin, scale = points.min(axis=0), GRID_SIDE / (np.ptp(points, axis=0).max() or 1)
        matrix = np.array(
            [[scale, 0, -scale * origin[0]], [0, scale, -scale * origin[1]], [0, 0, 1]]
        )
        points = transforms.apply(matrix, points)
        near = np.median(nearest_spots(points, 3, even_rows(len(points), PROBES))[0], axis=0)
        is_cells = bool(near[:2].max(initial=0) > SCATTERED * near.min(initial=np.inf))
        spacing = near.max(initial=0) or GRID_SIDE / np.sqrt(len(points))
        radius = float(spacing * (CELL_RADIUS if is_cells else SPOT_RADIUS))
        return cls(shown, np.rint(points).astype(np.uint16), matrix, radius, is_cells)

    def canvas_matrix(self, to_pixels: Floats) -> list[float]:
        """An image's transform for a canvas, from the matrix that takes spots to its pixels."""
        corner = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
        return (self.matrix @ np.linalg.inv(to_pixels) @ corner)[:2].T.ravel().tolist()

    def coordinates(self, places: Floats) -> Floats:
        return transforms.apply(np.linalg.inv(self.matrix), places)
