"""Values painted on the tissue."""

import math
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.transforms import Affine2D

from tissuedomains.api.explain import known_scale
from tissuedomains.api.results import stored_samples
from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.plotting.canvas import Destination, finish, legend, one_panel, set_title
from tissuedomains.plotting.colours import UNLABELLED, palette
from tissuedomains.readers import spots
from tissuedomains.readers.pictures import picture_of
from tissuedomains.spatial.graph import nearest_spots
from tissuedomains.spatial.units import spot_pitch

# More spots are drawn as pixels, which is far faster and keeps a PDF small.
MOST_DISCS = 20_000
LONGEST_SIDE = 700


def domains(
    adata: AnnData,
    key: str = "domain",
    *,
    image: bool = True,
    ax: Axes | None = None,
    save: Destination = None,
) -> Figure:
    """Draw the labels in `obs[key]` on the tissue, over its picture if it has one."""
    figure, ax = one_panel(ax, save)
    paint_with_legend(ax, adata, column(adata, key), key, key=key, image=image)
    return finish(figure, save)


def confidence(
    adata: AnnData, key: str = "domain", *, ax: Axes | None = None, save: Destination = None
) -> Figure:
    """Draw each spot's confidence in its domain."""
    name = keys.ResultKeys(key).confidence
    figure, ax = one_panel(ax, save)
    marks = paint(
        ax, adata, name, key=key, array=column(adata, name).to_numpy(), clim=(0, 1), cmap="viridis"
    )
    figure.colorbar(marks, ax=ax, shrink=0.6)
    return finish(figure, save)


def titled(adata: AnnData, title: str) -> str:
    return title + " (simulated data)" * bool(adata.uns.get(keys.SIMULATED))


def column(adata: AnnData, name: str) -> pd.Series:
    if name not in adata.obs:
        raise InputError(
            f"obs has no column {name!r}. Run td.find_domains or td.find_regions first."
        )
    return adata.obs[name]


def paint_labels(
    ax: Axes, adata: AnnData, labels: pd.Series, title: str, **style: Any
) -> list[str]:
    labels = labels.astype("category")
    colours = palette(len(labels.cat.categories))
    paint(
        ax,
        adata,
        title,
        facecolors=to_rgba_array([*colours, UNLABELLED])[labels.cat.codes],
        **style,
    )
    return colours


def paint_with_legend(
    ax: Axes, adata: AnnData, labels: pd.Series, title: str, **style: Any
) -> None:
    legend(
        ax,
        labels.astype("category").cat.categories,
        paint_labels(ax, adata, labels, title, **style),
    )


def paint(
    ax: Axes, adata: AnnData, title: str, *, key: str = "", image: bool = False, **style: Any
) -> Any:
    """Draw the spots. The result under `key` gives the scale, and the picture if `image` is set."""
    places = spots.coordinates(adata)[:, :2].astype(float)
    if sections := stored_samples(adata, key):
        places, image = _side_by_side(places, list(sections.values())), False
    if not (placed := np.isfinite(places.sum(axis=1))).all():
        places = places[placed]
        style |= {name: own[placed] for name, own in style.items() if isinstance(own, np.ndarray)}
    picture = picture_of(adata, key) if image else None
    if picture:
        ax.imshow(picture.rgb, transform=Affine2D(np.linalg.inv(picture.matrix)) + ax.transData)
    low, high = np.array([[axis.min(), axis.max()] for axis in places.T]).T
    margin = 0.05 * (extent := (high - low).max())
    if len(places) > MOST_DISCS:
        marks: Any = _pixels(ax, places, low, extent, style, 0.8 if picture else 1.0)
    else:
        margin += (pitch := spot_pitch(places))
        size = max(pitch * (0.8 if picture else 1.0), extent / 400)
        marks = EllipseCollection(
            size, size, 0, units="xy", offsets=places, offset_transform=ax.transData, **style
        )
        ax.add_collection(marks, autolim=False)
    (left, top), (right, bottom) = low - margin, high + margin
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    if microns := known_scale(adata, key):
        _scale_bar(ax, microns, right - left)
    set_title(ax, titled(adata, title))
    ax.set_axis_off()
    return marks


def _pixels(
    ax: Axes, places: Floats, low: Floats, extent: float, style: dict[str, Any], opacity: float
) -> AxesImage:
    """A pixel shows the mean of its spots' values, or the colour of one of them."""
    probes = places[:: len(places) // MOST_DISCS]
    spacing = np.median(nearest_spots(probes, 4)[0][:, -1]) * math.sqrt(len(probes) / len(places))
    pixel = max(2 * float(spacing), extent / LONGEST_SIDE)
    columns, rows = ((places - low) / pixel).astype(int).T
    height, width = rows.max() + 1, columns.max() + 1
    if (values := style.get("array")) is not None:
        cells, known = rows * width + columns, np.isfinite(values)
        sums, sizes = (
            np.bincount(cells[known], own, height * width) for own in (values[known], None)
        )
        pixels = (sums / np.where(sizes, sizes, np.nan)).reshape(height, width)
    else:
        pixels = np.zeros((height, width, 4))
        pixels[rows, columns] = to_rgba_array(style.get("edgecolors", style["facecolors"]))
        pixels[..., 3] *= opacity
    bounds = (low[0], low[0] + width * pixel, low[1] + height * pixel, low[1])
    scale = {name: style[name] for name in ("cmap", "clim") if name in style}
    return ax.imshow(pixels, extent=bounds, interpolation="nearest", **scale)


def _side_by_side(places: Floats, sections: list[Ints]) -> Floats:
    """Sections in one AnnData share their coordinates, and would hide each other."""
    across = math.ceil(math.sqrt(len(sections)))
    for number, rows in enumerate(sections):
        own = places[rows] - np.nanmin(places[rows], axis=0)
        places[rows] = own / np.nanmax(own) + 1.1 * np.array(divmod(number, across)[::-1])
    return places


def _scale_bar(ax: Axes, microns_per_unit: float, width: float) -> None:
    length = 10 ** np.floor(np.log10(width * microns_per_unit / 2.5))
    share = length / microns_per_unit / width
    ax.plot(
        [0, share],
        [-0.015] * 2,
        color="black",
        linewidth=3,
        solid_capstyle="butt",
        transform=ax.transAxes,
        clip_on=False,
    )
    text = f"{length / 1000:g} mm" if length >= 1000 else f"{length:g} µm"
    ax.text(share + 0.02, -0.015, text, va="center", fontsize=8, transform=ax.transAxes)
