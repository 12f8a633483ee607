"""A section as a map shows it: its spots, their size, its scale and its picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.transforms import IdentityTransform

from tissuedomains.api.explain import known_scale
from tissuedomains.api.results import stored_sample_key
from tissuedomains.cohort.sections import Sections, as_list, parts_of
from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints, Pixels
from tissuedomains.core.errors import InputError
from tissuedomains.plotting import raster
from tissuedomains.readers import spots
from tissuedomains.readers.pictures import Picture, picture_of
from tissuedomains.readers.samples import repeats_allowed
from tissuedomains.spatial.graph import nearest_spots
from tissuedomains.spatial.sampling import even_rows
from tissuedomains.spatial.transforms import apply, magnification
from tissuedomains.spatial.units import GRID, PROBES

type Bounds = tuple[float, float, float, float]
"""The smallest x and y, then the largest."""

# With fewer pixels than this from spot to spot, gaps between discs ripple and pale the colours.
SMALLEST_DISCS = 10
# Radii in units of the spacing: discs that touch, and discs that leave no gaps.
TOUCHING, FILLING_A_GRID, FILLING = 0.5, 0.72, 0.9


@dataclass
class View:
    name: str
    adata: AnnData
    """The section alone, perhaps without its counts."""
    rows: Ints | slice
    """Its spots that have a place."""
    places: Floats
    key: str
    _last: tuple[Any, raster.Cover] | None = field(default=None, repr=False)

    @cached_property
    def _distances(self) -> Floats:
        """The usual ones to the four nearest spots."""
        for places in (lambda: self.places, lambda: np.unique(self.places, axis=0)):
            if len(own := places()) > 1:
                found = np.median(nearest_spots(own, 4, even_rows(len(own), PROBES))[0], axis=0)
                if found[0]:
                    return found
        return np.ones(1)

    @property
    def is_grid(self) -> bool:
        return bool(self._distances[:2].max() < GRID * self._distances[0])

    @property
    def spacing(self) -> float:
        """About the width of a spot's share of the tissue."""
        return float(self._distances[0] if self.is_grid else self._distances.mean())

    @cached_property
    def bounds(self) -> Bounds:
        (left, right), (top, bottom) = ((axis.min(), axis.max()) for axis in self.places.T)
        pad = self.spacing + 0.005 * max(right - left, bottom - top)
        return left - pad, top - pad, right + pad, bottom + pad

    @cached_property
    def microns(self) -> float | None:
        return known_scale(self.adata, self.key)

    @cached_property
    def picture(self) -> Picture | None:
        return picture_of(self.adata, self.key)

    def cover(self, matrix: Floats, size: float, shape: tuple[int, int]) -> raster.Cover:
        """Panels of one section differ only in where they lie, so they share this."""
        asked = (matrix.round(6).tolist(), size, shape)
        if self._last is None or self._last[0] != asked:
            spacing = self.spacing * magnification(matrix)
            filling = FILLING_A_GRID if self.is_grid else FILLING
            radius = size * spacing * (filling if spacing < SMALLEST_DISCS else TOUCHING)
            self._last = asked, raster.cover(apply(matrix, self.places), radius, shape)
        return self._last[1]


def views_of(adata: Sections, key: str, needed: Sequence[str] = ()) -> list[View]:
    """One for each section. The columns `needed` must be in `obs`."""
    owners = as_list(adata)
    for name in needed:
        if any(name not in one.obs for one in owners):
            raise InputError(
                f"obs has no column {name!r}. Run td.find_domains or td.find_regions first."
            )
    # Other columns, such as cell types, lie on the sections that the domains were found for.
    key = next((name for name in (key, "domain", "region") if _is_result(owners[0], name)), key)
    views = []
    for part in parts_of(adata, lambda one: stored_sample_key(one, key)):
        with repeats_allowed():
            own = owners[part.owner] if part.rows is None else owners[part.owner][part.rows]
        places = np.asarray(spots.coordinates(own)[:, :2], float)
        placed = np.isfinite(places[:, 0] + places[:, 1])
        rows = slice(None) if placed.all() else np.flatnonzero(placed)
        if not placed.any():
            raise InputError(f"The section {part.name!r} has no spot with coordinates to draw.")
        views.append(View(part.name, own, rows, places[rows], key))
    return views


def _is_result(adata: AnnData, key: str) -> bool:
    return stored_sample_key(adata, key) is not None


def is_simulated(adata: Sections) -> bool:
    return any(one.uns.get(keys.SIMULATED) for one in as_list(adata))


class SpotImage(AxesImage):
    """Spots over their picture, made at the very pixels that they are shown or saved at."""

    def __init__(
        self, ax: Axes, view: View, colours: Pixels, size: float, picture: Picture | None
    ) -> None:
        left, top, right, bottom = view.bounds
        super().__init__(ax, interpolation="nearest", extent=(left, right, bottom, top))
        self._view, self._colours, self._size, self._picture = view, colours, size, picture
        self._last: tuple[Any, Pixels] | None = None
        self.set_data(np.zeros((1, 1, 4), np.uint8))
        self.set_in_layout(False)

    def get_array(self) -> Any:
        """The pixels as they were last drawn."""
        return super().get_array() if self._last is None else self._last[1][::-1]

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        ax = self.axes
        left, bottom = np.round(ax.bbox.get_points()[0] * magnification)
        width, height = (
            np.maximum(np.round(np.multiply(ax.bbox.size, magnification) + 1e-3), 1)
            .astype(int)
            .tolist()
        )
        (x0, y0), (x1, y1) = ax.viewLim.get_points()
        across, up = width / (x1 - x0), height / (y1 - y0)
        matrix = np.array([[across, 0, -across * x0], [0, up, -up * y0], [0, 0, 1]])
        asked = (matrix.tolist(), width, height)
        if self._last is None or self._last[0] != asked:
            self._last = asked, self._pixels(matrix, (height, width))
        return self._last[1], left / magnification, bottom / magnification, IdentityTransform()

    def _pixels(self, matrix: Floats, shape: tuple[int, int]) -> Pixels:
        behind = None
        if picture := self._picture:
            behind = raster.warped(picture.rgb, matrix @ np.linalg.inv(picture.matrix), shape)
        return raster.painted(self._view.cover(matrix, self._size, shape), self._colours, behind)
