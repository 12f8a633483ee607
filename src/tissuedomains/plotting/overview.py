"""A result at a glance: its embedding, its image, and scores and shares across sections."""

from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.errors import InputError, require_extra
from tissuedomains.core.keys import ResultKeys
from tissuedomains.plotting.charts import stacked_bars
from tissuedomains.plotting.colours import Palette, colours_for, colours_of
from tissuedomains.plotting.legends import Legend
from tissuedomains.plotting.maps import labelled, panel_title
from tissuedomains.plotting.page import (
    ONE_COLUMN,
    TWO_COLUMNS,
    Page,
    Targets,
    drawing,
    rows_for,
    set_title,
    wrapped,
)
from tissuedomains.plotting.views import is_simulated, views_of

MOST_IN_A_UMAP = 20_000
CHANNELS_IN_A_ROW = 4


def umap(
    adata: Sections,
    key: str = "domain",
    *,
    seed: int = 0,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """A UMAP of the joint embedding. Compiling UMAP takes about half a minute."""
    require_extra("umap", "A UMAP")
    from tissuedomains.embedding.manifold import umap as embed

    views, owners, name = views_of(adata, key, [key]), as_list(adata), ResultKeys(key).embedding
    if any(name not in one.obsm for one in owners):
        raise InputError(f"obsm has no {name!r}. Run td.find_domains first.")
    legend, rng = Legend(colours_of(adata, key, palette)), np.random.default_rng(seed)
    share, points, colours = MOST_IN_A_UMAP / sum(len(view.places) for view in views), [], []
    for view in views:
        own = view.adata
        chosen = own.obs[key].notna().to_numpy()[view.rows] & (rng.random(len(view.places)) < share)
        points.append(own.obsm[name][view.rows][chosen])
        colours.append(labelled(view, own.obs[key], legend)[chosen])
    order = rng.permutation(sum(map(len, points)))
    x, y = embed(np.vstack(points)[order], 2, seed).T
    with drawing(ax, is_simulated(adata), **page) as sheet:
        (axes,) = sheet.grid(70 + legend.size(sheet, height=55)[0], 66)
        axes.scatter(x, y, c=np.vstack(colours)[order] / 255, s=2, linewidths=0, rasterized=True)
        axes.set(xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])
        legend.draw(sheet, axes)
    return sheet.figure


def channels(
    adata: Sections, key: str = "domain", *, ax: Targets = None, **page: Unpack[Page]
) -> Figure:
    """Each channel of the image that the result used."""
    views = views_of(adata, key)
    planes = [
        (panel_title(views, view, name), view.picture.planes[..., number])
        for view in views
        if view.picture
        for number, name in enumerate(view.picture.names)
    ]
    if not planes:
        raise InputError("This result has no picture. Give find_domains an image.")
    columns = min(len(planes), CHANNELS_IN_A_ROW)
    rows, (height, width) = rows_for(len(planes), columns), planes[0][1].shape
    with drawing(ax, is_simulated(adata), **page) as sheet:
        side = TWO_COLUMNS / CHANNELS_IN_A_ROW
        size = (columns * side, rows * (side * np.clip(height / width, 0.2, 1.5) + 5))
        axes = sheet.given(len(planes)) if sheet.borrowed else sheet.grid(*size, rows, columns)
        for own in axes:
            own.set_axis_off()
        for own, (title, plane) in zip(axes, planes, strict=False):
            own.imshow(plane, cmap="gray")
            set_title(own, title)
    return sheet.figure


def scores(
    table: pd.DataFrame, *, palette: Palette = None, ax: Targets = None, **page: Unpack[Page]
) -> Figure:
    """A box for each column of a samples × scores table, with each sample as a point."""
    legend, line = Legend(colours_for(table.index, palette)), {"color": "black", "linewidth": 0.5}
    with drawing(ax, **page) as sheet:
        width = 18 + 16 * table.shape[1] + legend.size(sheet, height=50)[0]
        (axes,) = sheet.grid(max(width, ONE_COLUMN), 62)
        columns = [values.dropna() for _, values in table.items()]
        styles = dict.fromkeys(["boxprops", "medianprops", "whiskerprops", "capprops"], line)
        axes.boxplot(columns, showfliers=False, widths=0.55, **styles)  # type: ignore[arg-type]
        places = np.arange(1, table.shape[1] + 1)
        shifts = np.linspace(-0.2, 0.2, len(table) + 2)[1:-1]
        for (name, row), shift in zip(table.iterrows(), shifts, strict=True):
            axes.scatter(places + shift, row, 12, color=legend.colours[str(name)], zorder=3)
        axes.set_xticks(places, wrapped(table.columns), rotation=30, ha="right")
        axes.set_ylabel("Score")
        legend.draw(sheet, axes)
    return sheet.figure


def shares(
    table: pd.DataFrame,
    conditions: pd.Series | None = None,
    *,
    simulated: bool = False,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """A stacked bar for each sample of `td.domain_shares`, grouped by its condition if given."""
    if conditions is not None:
        table = table.iloc[np.argsort(pd.factorize(conditions[table.index])[0], kind="stable")]
        table = table.set_axis([f"{name} ({conditions[name]})" for name in table.index])
    with drawing(ax, simulated, **page) as sheet:
        legend = Legend(colours_for(table.columns, palette))
        stacked_bars(sheet, table, legend, ("Share of the labelled spots", ""))
    return sheet.figure
