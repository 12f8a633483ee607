"""A section at a glance: each domain, its embedding, its image, and scores across sections."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from tissuedomains.api.results import load
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.embedding.manifold import umap as embed
from tissuedomains.plotting.canvas import (
    Destination,
    finish,
    legend,
    new_figure,
    one_panel,
    panels,
    set_title,
)
from tissuedomains.plotting.colours import palette
from tissuedomains.plotting.maps import column, paint, titled
from tissuedomains.readers.pictures import picture_of

MOST_IN_A_UMAP = 20_000
BACKGROUND = "#e6e6e6"


def each_domain(adata: AnnData, key: str = "domain", *, save: Destination = None) -> Figure:
    labels = column(adata, key).astype("category")
    names = labels.cat.categories
    figure, axes = panels(len(names), save)
    for ax, name, colour in zip(axes, names, palette(len(names)), strict=True):
        faces = to_rgba_array([BACKGROUND, colour])[(labels == name).to_numpy(int)]
        paint(ax, adata, str(name), key=key, facecolors=faces)
    return finish(figure, save)


def umap(adata: AnnData, key: str = "domain", *, seed: int = 0, save: Destination = None) -> Figure:
    """A UMAP of the joint embedding. Compiling UMAP takes about half a minute."""
    result, names = load(adata, ResultKeys(key)), adata.obs[key].cat.categories
    rows = np.random.default_rng(seed).permutation(len(result.embedding))[:MOST_IN_A_UMAP]
    colours, codes = palette(len(names)), adata.obs[key].cat.codes.to_numpy()[result.tissue.rows]
    figure, ax = one_panel(None, save)
    x, y = embed(result.embedding[rows], 2, seed).T
    ax.scatter(x, y, c=np.array(colours)[codes[rows]], s=6, linewidths=0)
    ax.set(xlabel="UMAP 1", ylabel="UMAP 2", xticks=[], yticks=[])
    set_title(ax, titled(adata, key))
    legend(ax, names, colours)
    return finish(figure, save)


def channels(adata: AnnData, key: str = "domain", *, save: Destination = None) -> Figure:
    """Each channel of the image that the result used."""
    if (picture := picture_of(adata, key)) is None:
        raise InputError("This result has no picture. Give find_domains an image.")
    figure, axes = panels(len(picture.names), save)
    for number, (ax, name) in enumerate(zip(axes, picture.names, strict=True)):
        ax.imshow(picture.planes[..., number], cmap="gray")
        ax.set_axis_off()
        set_title(ax, titled(adata, name))
    return finish(figure, save)


def scores(table: pd.DataFrame, *, save: Destination = None) -> Figure:
    """A box for each column of a samples × scores table, with each sample as a point."""
    figure = new_figure((2.5 + 1.1 * table.shape[1], 4.5), save)
    ax = figure.subplots()
    ax.boxplot(
        [values.dropna() for _, values in table.items()],
        showfliers=False,
        medianprops={"color": "black"},
    )
    shifts = np.linspace(-0.15, 0.15, len(table) + 2)[1:-1]
    for (_, row), shift, colour in zip(table.iterrows(), shifts, palette(len(table)), strict=True):
        ax.scatter(np.arange(1, len(row) + 1) + shift, row, color=colour, zorder=3)
    ax.set_xticks(
        range(1, table.shape[1] + 1),
        table.columns.astype(str),
        parse_math=False,
        rotation=30,
        ha="right",
    )
    legend(ax, table.index, palette(len(table)))
    return finish(figure, save)


def shares(
    table: pd.DataFrame,
    conditions: pd.Series | None = None,
    *,
    simulated: bool = False,
    save: Destination = None,
) -> Figure:
    """A stacked bar for each sample of `td.domain_shares`, grouped by its condition if given."""
    if conditions is not None:
        table = table.iloc[np.argsort(pd.factorize(conditions[table.index])[0], kind="stable")]
        table = table.set_axis([f"{name} ({conditions[name]})" for name in table.index])
    figure, colours = new_figure((8, 1.8 + 0.25 * max(table.shape)), save), palette(table.shape[1])
    ax, starts = figure.subplots(), table.cumsum(axis=1) - table
    for name, colour in zip(table.columns, colours, strict=True):
        ax.barh(range(len(table)), table[name], left=starts[name], color=colour)
    ax.set_yticks(range(len(table)), table.index.astype(str), parse_math=False)
    ax.set(xlim=(0, 1), ylim=(len(table) - 0.5, -0.5), xlabel="Share of the labelled spots")
    set_title(ax, "shares" + " (simulated data)" * simulated)
    legend(ax, table.columns, colours)
    return finish(figure, save)
