"""Labels and numbers on the tissue."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.core.keys import ResultKeys
from tissuedomains.plotting.colours import UNLABELLED, Palette, colours_of
from tissuedomains.plotting.legends import MOST_ENTRIES, ColourBar, Legend, as_bytes
from tissuedomains.plotting.page import Destination, Targets
from tissuedomains.plotting.panels import MapPage, Panel, tissue_maps
from tissuedomains.plotting.views import Bounds, View, is_simulated, views_of


def domains(
    adata: Sections,
    key: str = "domain",
    *,
    image: bool = True,
    palette: Palette = None,
    cmap: str | Colormap = "viridis",
    title: str | None = None,
    columns: int | None = None,
    crop: Bounds | None = None,
    size: float | None = None,
    alpha: float = 1.0,
    ax: Targets = None,
    width: float | None = None,
    height: float | None = None,
    dpi: float | None = None,
    font: str | None = None,
    font_size: float | None = None,
    show: bool | None = None,
    save: Destination = None,
) -> Figure:
    """Draw `obs[key]` on the tissue. Several sections get a panel each, and one legend.

    Parameters
    ----------
    image
        Draw the section's picture behind the spots, if it has one.
    palette
        A matplotlib colour map's name, a list of colours, or a dict by label. Without it,
        `uns[f"{key}_colors"]` is used, as in scanpy.
    cmap
        The colours of a column of numbers, which gets a colour bar.
    title
        In place of the key, for one section. `""` gives none.
    columns
        The number of panels in a row.
    crop
        The smallest x and y to show, then the largest, in the spots' coordinates.
    size, alpha
        The spots' diameter, where 1 makes them touch, and their opacity.
    ax
        Your own axes to draw in: one for each panel.
    width, height
        The figure's size in millimetres. One that is left out follows from the content.
    dpi
        By default 300, or as much more as it takes to show every cell, up to 1,200.
    font, font_size
        By default Arial where it is installed, at 7 points. With `ax`, matplotlib's settings.
    show
        Call `pyplot.show()` at the end.
    save
        A file, or a list of them. In PDF and SVG the text stays editable.
    """
    views, owners = views_of(adata, key, [key]), as_list(adata)
    shown: Legend | ColourBar
    if all(_is_measured(one.obs[key]) for one in owners):
        values = [numbers(view, view.adata.obs[key]) for view in views]
        shown = ColourBar(key, *limits(values), cmap)
        colours, key = [shown.of(own) for own in values], ""
    else:
        shown = Legend(colours_of(adata, key, palette))
        colours = [labelled(view, view.adata.obs[key], shown) for view in views]
    return tissue_maps(
        section_panels(views, colours, key if title is None else title, image),
        shown,
        ax,
        is_simulated(adata),
        columns=columns,
        crop=crop,
        size=size,
        alpha=alpha,
        width=width,
        height=height,
        dpi=dpi,
        font=font,
        font_size=font_size,
        show=show,
        save=save,
    )


def confidence(
    adata: Sections,
    key: str = "domain",
    *,
    cmap: str | Colormap = "viridis",
    ax: Targets = None,
    **page: Unpack[MapPage],
) -> Figure:
    """Draw each spot's confidence in its domain."""
    name, bar = ResultKeys(key).confidence, ColourBar("Confidence", 0, 1, cmap)
    views = views_of(adata, key, [name])
    colours = [bar.of(numbers(view, view.adata.obs[name])) for view in views]
    return tissue_maps(section_panels(views, colours, ""), bar, ax, is_simulated(adata), **page)


def each_domain(
    adata: Sections,
    key: str = "domain",
    *,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[MapPage],
) -> Figure:
    """A map for each domain. Several sections get a row each."""
    views, colours = views_of(adata, key, [key]), colours_of(adata, key, palette)
    panels = []
    for view in views:
        labels = view.adata.obs[key].astype("category").cat
        codes, names = labels.codes.to_numpy()[view.rows], labels.categories.astype(str)
        for name, colour in colours.items():
            is_inside = np.append(names == name, False)[codes]
            faces = as_bytes([UNLABELLED, colour])[is_inside.view(np.uint8)]
            panels.append(Panel(view, panel_title(views, view, name), faces))
    page.setdefault("columns", len(colours) if len(views) > 1 else None)
    return tissue_maps(panels, None, ax, is_simulated(adata), **page)


def _is_measured(column: pd.Series) -> bool:
    """Whole numbers with few values are a clustering's labels, even with gaps among them."""
    if column.dtype.kind not in "iuf":
        return False
    return bool((column.dropna() % 1).any() or column.nunique() > MOST_ENTRIES)


def numbers(view: View, column: pd.Series) -> Floats:
    return column.to_numpy(float, na_value=np.nan)[view.rows]


def limits(values: Sequence[Floats]) -> tuple[float, float]:
    known = np.concatenate([own[np.isfinite(own)] for own in values])
    return (float(known.min()), float(known.max())) if len(known) else (0, 1)


def labelled(view: View, column: pd.Series, legend: Legend) -> Pixels:
    labels = column.astype("category").cat
    return legend.of(labels.categories.astype(str), labels.codes.to_numpy()[view.rows])


def section_panels(
    views: Sequence[View], colours: Sequence[Pixels], title: str, image: bool = False
) -> list[Panel]:
    return [
        Panel(view, title if len(views) == 1 else view.name, own, image)
        for view, own in zip(views, colours, strict=True)
    ]


def panel_title(views: Sequence[View], view: View, subject: str) -> str:
    return subject if len(views) == 1 else f"{view.name}: {subject}"
