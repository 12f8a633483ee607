"""Domains as areas: each pixel of the tissue goes to its nearest spot."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import n_threads

PIXELS_PER_SPACING = 6
LONGEST_SIDE = 2000
# In spacings: gaps up to twice this are closed, and the outer edge is then drawn back.
REACH, EDGE = 1.5, 0.6


@dataclass(frozen=True)
class Territory:
    codes: Ints
    """Rows × columns: a label's code, or -1 off the tissue."""
    origin: Floats
    pixel: float

    def areas(self, count: int) -> Floats:
        return np.bincount(self.codes[self.codes >= 0], minlength=count) * self.pixel**2

    def borders(self, count: int) -> Floats:
        """Labels × labels: the length of their shared border."""
        crossings = np.zeros((count, count))
        for codes in (self.codes, self.codes.T):
            first, second = codes[:-1], codes[1:]
            differ = (first != second) & (first >= 0) & (second >= 0)
            np.add.at(crossings, (first[differ], second[differ]), 1)
        # A staircase is 4/π times as long as its line, averaged over directions.
        return (crossings + crossings.T) * self.pixel * np.pi / 4

    def border_distances(self, coordinates: Floats) -> Floats:
        """To the nearest other label, or to the tissue's edge."""
        is_edge = ndimage.maximum_filter(self.codes, 3) != ndimage.minimum_filter(self.codes, 3)
        columns, rows = np.rint((coordinates - self.origin) / self.pixel).astype(int).T
        return (ndimage.distance_transform_edt(~is_edge)[rows, columns] + 0.5) * self.pixel

    def outline(self, code: int) -> Any:
        """A Shapely polygon or multipolygon, with holes."""
        import shapely
        from contourpy import contour_generator

        tracer = contour_generator(z=(self.codes == code).astype(float), fill_type="OuterOffset")
        polygons = []
        for points, offsets in zip(*tracer.filled(0.5, 2), strict=True):
            shell, *holes = np.split(points * self.pixel + self.origin, offsets[1:-1])
            polygons.append(shapely.Polygon(shell, holes))
        return shapely.MultiPolygon(polygons).simplify(self.pixel / 100)


def territory(coordinates: Floats, labels: Ints) -> Territory:
    """Spots with the code -1 hold their ground, and leave a hole."""
    tree = KDTree(coordinates)
    probes = coordinates[:: len(coordinates) // 5000 + 1]
    extent = float(np.ptp(coordinates, axis=0).max())
    spacing = (
        float(np.median(tree.query(probes, min(5, len(coordinates)))[0][:, -1])) or extent / 100
    )
    pixel = max(spacing / PIXELS_PER_SPACING, extent / LONGEST_SIDE)
    spacing = max(spacing, 2 * pixel)
    origin = coordinates.min(axis=0) - (REACH + 1) * spacing
    width, height = ((coordinates.max(axis=0) + (REACH + 1) * spacing - origin) / pixel).astype(
        int
    ) + 1
    centres = np.mgrid[:height, :width][::-1].reshape(2, -1).T * pixel + origin
    nearest = tree.query(centres, distance_upper_bound=REACH * spacing, workers=n_threads())[1]
    codes = np.append(labels, -1)[nearest].reshape(height, width)
    depth = ndimage.distance_transform_edt(nearest.reshape(height, width) < len(labels)) * pixel
    return Territory(np.where(depth > (REACH - EDGE) * spacing, codes, -1), origin, pixel)
