"""Values painted on the tissue."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import Affine2D

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.core.errors import InputError
from tissuedomains.plotting.canvas import Destination, finish, one_panel, set_title
from tissuedomains.plotting.colours import UNLABELLED, palette
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import bundled_picture
from tissuedomains.spatial.transforms import scaling
from tissuedomains.spatial.units import spot_pitch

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
    """Draw the labels in `obs[key]` on the tissue, over its picture if it has one."""
    figure, ax = one_panel(ax, save)
    paint_labels(ax, adata, column(adata, key), key, backdrop=key if image else None)
    return finish(figure, save)


def confidence(
    adata: AnnData, key: str = "domain", *, ax: Axes | None = None, save: Destination = None
) -> Figure:
    """Draw each spot's confidence in its domain."""
    name = keys.ResultKeys(key).confidence
    figure, ax = one_panel(ax, save)
    marks = paint(
        ax, adata, name, array=column(adata, name).to_numpy(), clim=(0, 1), cmap="viridis"
    )
    figure.colorbar(marks, ax=ax, shrink=0.6)
    return finish(figure, save)


def column(adata: AnnData, name: str) -> pd.Series:
    if name not in adata.obs:
        raise InputError(
            f"obs has no column {name!r}. Run td.find_domains or td.find_regions first."
        )
    return adata.obs[name]


def paint_labels(
    ax: Axes,
    adata: AnnData,
    labels: pd.Series,
    title: str,
    *,
    backdrop: str | None = None,
    legend: bool = True,
) -> None:
    labels = labels.astype("category")
    colours = palette(len(labels.cat.categories))
    paint(
        ax,
        adata,
        title,
        backdrop=backdrop,
        facecolors=to_rgba_array([*colours, UNLABELLED])[labels.cat.codes],
    )
    if legend:
        entries = (
            [Patch(color=colour) for colour in colours],
            list(labels.cat.categories.astype(str)),
        )
        place: dict[str, Any] = {
            "loc": "center left",
            "bbox_to_anchor": (1, 0.5),
            "ncols": len(colours) // 21 + 1,
        }
        for text in ax.legend(*entries, frameon=False, **place).get_texts():
            text.set_parse_math(False)


def paint(
    ax: Axes, adata: AnnData, title: str, *, backdrop: str | None = None, **style: Any
) -> EllipseCollection:
    """Draw the spots. `backdrop` is the key of a result, whose picture goes behind them."""
    places = spots.coordinates(adata)[:, :2].astype(float)
    placed = places[np.isfinite(places).all(axis=1)]
    pitch = spot_pitch(placed)
    picture = _picture(adata, backdrop) if backdrop else None
    if picture:
        to_coordinates = Affine2D(np.linalg.inv(picture[1])) + ax.transData
        ax.imshow(picture[0].squeeze(), transform=to_coordinates, cmap="gray")
    size = pitch * (0.8 if picture else 1.0)
    marks = EllipseCollection(
        size, size, 0, units="xy", offsets=places, offset_transform=ax.transData, **style
    )
    marks.set_rasterized(len(places) > MOST_VECTOR_SPOTS)
    ax.add_collection(marks, autolim=False)
    margin = pitch + 0.04 * np.ptp(placed, axis=0).max()
    (left, top), (right, bottom) = placed.min(axis=0) - margin, placed.max(axis=0) + margin
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    set_title(ax, title + " (simulated data)" * bool(adata.uns.get(keys.SIMULATED)))
    ax.set_axis_off()
    return marks


def _picture(adata: AnnData, key: str) -> tuple[Pixels, Floats] | None:
    """A picture, and the map from the coordinates to its pixels."""
    record = adata.uns.get(key)
    image = record.get("image", {}) if isinstance(record, Mapping) else {}
    if "preview" in image:
        reduction = np.array(image["preview"].shape[1::-1]) / image["size"]
        return image["preview"], scaling(reduction) @ image["matrix"]
    bundled = bundled_picture(adata)
    return (bundled.pixels, scaling(bundled.zoom)) if bundled else None
