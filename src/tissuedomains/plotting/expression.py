"""Genes and proteins, on the tissue and by domain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from tissuedomains.api.explain import find_markers, top_markers
from tissuedomains.api.pooling import required_pools
from tissuedomains.core.errors import InputError
from tissuedomains.plotting.canvas import (
    Destination,
    finish,
    heat_map,
    new_figure,
    panels,
    set_title,
)
from tissuedomains.plotting.colours import palette
from tissuedomains.plotting.maps import paint, titled

Genes = str | Sequence[str] | None
MOST_GENES = 12
MOST_SPOTS_IN_A_VIOLIN = 2000


def expression_of(adata: AnnData, genes: Genes, key: str, per_domain: int = 1) -> pd.DataFrame:
    """Spots × genes, logged. By default each domain's top markers."""
    if genes is None:
        genes = top_markers(find_markers(adata, key), per_domain)["feature"].unique()[
            : MOST_GENES * per_domain
        ]
    pools, columns = required_pools(adata, key), {}
    for gene in [genes] if isinstance(genes, str) else genes:
        exact = [(pool, pool.genes == gene) for pool in pools if gene in pool.genes]
        found = exact or [(pool, pool.genes.str.upper() == gene.upper()) for pool in pools]
        pool, matches = max(found, key=lambda pair: pair[1].any())
        if not matches.any():
            raise InputError(f"There is no gene or protein {gene!r} here. Check adata.var_names.")
        columns[gene] = np.full(adata.n_obs, np.nan)
        columns[gene][pool.rows[0]] = pool.expression[:, [matches.argmax()]].toarray().ravel()
    if not columns:
        raise InputError("There are no genes to show. Name some.")
    return pd.DataFrame(columns, adata.obs_names)


def genes(
    adata: AnnData, names: Genes = None, key: str = "domain", *, save: Destination = None
) -> Figure:
    """Genes or proteins on the tissue."""
    table = expression_of(adata, names, key)
    figure, axes = panels(table.shape[1], save)
    for ax, (name, values) in zip(axes, table.items(), strict=True):
        marks = paint(ax, adata, str(name), key=key, array=values.to_numpy(), cmap="viridis")
        figure.colorbar(marks, ax=ax, shrink=0.5)
    return finish(figure, save)


def violins(
    adata: AnnData, names: Genes = None, key: str = "domain", *, save: Destination = None
) -> Figure:
    """Stacked violins: a row for each gene, and a violin for each domain."""
    return _stacked(adata, names, key, save, as_violins=True)


def boxes(
    adata: AnnData, names: Genes = None, key: str = "domain", *, save: Destination = None
) -> Figure:
    """The same as box plots."""
    return _stacked(adata, names, key, save, as_violins=False)


def _stacked(
    adata: AnnData, names: Genes, key: str, save: Destination, *, as_violins: bool
) -> Figure:
    table, labels = expression_of(adata, names, key), adata.obs[key].astype("category")
    domains = labels.cat.categories
    figure = new_figure((2.5 + 0.7 * len(domains), 1.2 + 0.8 * table.shape[1]), save)
    axes = figure.subplots(table.shape[1], sharex=True, squeeze=False)[:, 0]
    for ax, (name, values) in zip(axes, table.items(), strict=True):
        for place, (domain, colour) in enumerate(zip(domains, palette(len(domains)), strict=True)):
            own = np.sort(values[(labels == domain).to_numpy()].dropna())
            if len(own):
                _draw(ax, own[:: len(own) // MOST_SPOTS_IN_A_VIOLIN + 1], place, colour, as_violins)
        ax.set_ylabel(str(name), rotation=0, ha="right", va="center", parse_math=False)
        ax.spines[["top", "right"]].set_visible(False)
    axes[-1].set_xticks(
        range(len(domains)), domains.astype(str), parse_math=False, rotation=45, ha="right"
    )
    set_title(axes[0], titled(adata, "log1p of counts per 10,000"))
    return finish(figure, save)


def _draw(ax: Any, values: np.ndarray, place: int, colour: str, as_violin: bool) -> None:
    if as_violin and np.ptp(values) > 1e-6:
        (body,) = ax.violinplot(values, [place], widths=0.85, showextrema=False)["bodies"]
        body.set(facecolor=colour, alpha=1)
    else:
        style = {"boxprops": {"facecolor": colour}, "medianprops": {"color": "black"}}
        ax.boxplot(
            values,
            positions=[place],
            widths=0.7,
            patch_artist=True,
            showfliers=False,
            manage_ticks=False,
            **style,
        )


def marker_heatmap(
    adata: AnnData, names: Genes = None, key: str = "domain", *, save: Destination = None
) -> Figure:
    """Top markers' standardised means in each domain, beside a dendrogram of the domains."""
    from scipy.cluster.hierarchy import dendrogram, linkage

    table = expression_of(adata, names, key, per_domain=5)
    means = table.groupby(adata.obs[key], observed=True).mean().dropna(how="all")
    scaled = ((means - table.mean()) / table.std().clip(lower=1e-9)).fillna(0)
    figure = new_figure((4 + 0.24 * scaled.shape[1], 2.2 + 0.35 * len(scaled)), save)
    tree, ax = figure.subplots(1, 2, width_ratios=[1, 4 + scaled.shape[1] / 6])
    tree.set_axis_off()
    if len(scaled) > 1:
        links = linkage(scaled, "average", optimal_ordering=True)
        drawn = dendrogram(
            links, orientation="left", ax=tree, no_labels=True, link_color_func=lambda _: "black"
        )
        scaled = scaled.iloc[drawn["leaves"][::-1]]
    heat_map(ax, scaled, titled(adata, "Mean expression, in SD"), cmap="RdBu_r", vmin=-2, vmax=2)
    ax.tick_params(axis="x", labelrotation=90)
    return finish(figure, save)
