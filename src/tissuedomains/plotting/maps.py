"""Values painted on the tissue."""

from os import PathLike
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError
from tissuedomains.plotting.colours import UNLABELLED, palette
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import bundled_picture
from tissuedomains.spatial.units import spot_pitch

Destination = str | PathLike[str] | None
# Past this, a vector file of single spots is too large to open.
MOST_VECTOR_SPOTS = 20_000


def domains(
    adata: AnnData,
    key: str = "domain",
    *,
    image: bool = True,
    ax: Axes | None = None,
    save: Destination = None,
) -> Figure:
    """Draw the labels in `obs[key]` on the tissue, over its bundled picture if it has one."""
    labels = _column(adata, key).astype("category")
    colours = palette(len(labels.cat.categories))
    figure, ax = _canvas(ax, save)
    faces = to_rgba_array([*colours, UNLABELLED])[labels.cat.codes]
    _paint(ax, adata, key, image, facecolors=faces)
    handles = [Patch(color=colour) for colour in colours]
    legend = ax.legend(
        handles,
        [str(name) for name in labels.cat.categories],
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        ncols=-(-len(colours) // 20) or 1,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _finish(figure, save)


def confidence(
    adata: AnnData, key: str = "domain", *, ax: Axes | None = None, save: Destination = None
) -> Figure:
    """Draw each spot's confidence in its domain."""
    name = keys.ResultKeys(key).confidence
    values = _column(adata, name).to_numpy()
    figure, ax = _canvas(ax, save)
    figure.colorbar(
        _paint(ax, adata, name, False, array=values, clim=(0, 1), cmap="viridis"), ax=ax, shrink=0.6
    )
    return _finish(figure, save)


def _column(adata: AnnData, name: str) -> Any:
    if name not in adata.obs:
        raise InputError(f"obs has no column {name!r}. Run td.find_domains(adata) first.")
    return adata.obs[name]


def _canvas(ax: Axes | None, save: Destination) -> tuple[Figure, Axes]:
    """A figure that is only saved stays out of pyplot, which would keep it open."""
    if ax is not None:
        return ax.get_figure(root=True), ax  # type: ignore[return-value]
    if save is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(7, 6), layout="constrained")
    figure = Figure(figsize=(7, 6), layout="constrained")
    return figure, figure.subplots()


def _paint(ax: Axes, adata: AnnData, title: str, image: bool, **style: Any) -> EllipseCollection:
    places = spots.coordinates(adata)[:, :2].astype(float)
    placed = places[np.isfinite(places).all(axis=1)]
    pitch = spot_pitch(placed)
    picture = bundled_picture(adata) if image else None
    if picture:
        height, width = np.array(picture.pixels.shape[:2]) / picture.zoom
        ax.imshow(picture.pixels, extent=(0, width, height, 0), cmap="gray")
    size = pitch * (0.8 if picture else 1.0)
    marks = EllipseCollection(
        size, size, 0, units="xy", offsets=places, offset_transform=ax.transData, **style
    )
    marks.set_rasterized(len(places) > MOST_VECTOR_SPOTS)
    ax.add_collection(marks, autolim=False)
    margin = pitch + 0.04 * np.ptp(placed, axis=0).max()
    (left, top), (right, bottom) = placed.min(axis=0) - margin, placed.max(axis=0) + margin
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_title(
        title + " (simulated data)" * bool(adata.uns.get(keys.SIMULATED)), parse_math=False
    )
    ax.set_axis_off()
    return marks


def _finish(figure: Figure, save: Destination) -> Figure:
    if save is not None:
        figure.savefig(save, dpi=150)
    return figure
