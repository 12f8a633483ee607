"""Genes and proteins, on the tissue and by domain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure

from tissuedomains.api.explain import find_markers
from tissuedomains.api.labelled import by_sample, labels_of, with_counts
from tissuedomains.api.pooling import (
    NO_COUNTS,
    Expression,
    Pool,
    expression_means,
    expression_totals,
    required_pools,
)
from tissuedomains.cohort.sections import Sections
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.plotting.charts import heat_map
from tissuedomains.plotting.colours import Palette, colours_of
from tissuedomains.plotting.legends import ColourBar
from tissuedomains.plotting.maps import panel_title
from tissuedomains.plotting.markers import MOST_GENES, MOST_IN_A_HEAT_MAP, best_markers
from tissuedomains.plotting.page import TWO_COLUMNS, Page, Targets, drawing, wrapped
from tissuedomains.plotting.panels import MapPage, Panel, tissue_maps
from tissuedomains.plotting.views import is_simulated, views_of
from tissuedomains.readers.features import find_features

type Genes = str | Sequence[str] | None
MOST_SPOTS_IN_A_VIOLIN = 2000
UNIT = "Log-normalised expression"


@dataclass(frozen=True)
class Gene:
    """One gene in one section, as sparse as it is stored."""

    measured: Bools
    rows: Ints
    values: Floats

    def dense(self) -> Floats:
        values = np.where(self.measured, np.float32(0), np.float32(np.nan))
        values[self.rows] = self.values
        return values


type Levels = Mapping[str, Mapping[str, Gene]]
"""The same genes, by sample."""


def genes_in(pools: Sequence[Pool], names: Sequence[str]) -> dict[str, Gene]:
    """From the pools of one section."""
    places, found = _places(names, [pool.genes for pool in pools]), {}
    for pool in pools:
        own = np.flatnonzero((places >= 0) & (places < len(pool.genes)))
        columns, rows = pool.counts[:, places[own]].tocsc(), np.flatnonzero(pool.rows[0])
        logged = np.log1p(columns.data * pool.scales[columns.indices], dtype=np.float32)
        for number, span in zip(
            own.tolist(), starmap(slice, pairwise(columns.indptr)), strict=True
        ):
            found[names[number]] = Gene(pool.rows[0], rows[columns.indices[span]], logged[span])
        places -= len(pool.genes)
    return {name: found[name] for name in names}


def _places(names: Sequence[str], panels: Sequence[pd.Index]) -> Ints:
    """Among the panels, end to end."""
    places = find_features(names, panels[0].append(panels[1:]))
    if (places < 0).any():
        missing = names[int(places.argmin())]
        raise InputError(f"There is no gene or protein {missing!r} here. Check adata.var_names.")
    return places


def expression_of(adata: Sections, names: Genes, key: str) -> Levels:
    names = _named(adata, names, key, 1, MOST_GENES)
    return {
        name: genes_in(required_pools(one, key), names) for name, one in with_counts(adata, key)
    }


def _named(adata: Sections, names: Genes, key: str, each: int, most: int) -> list[str]:
    """By default each domain's top markers."""
    if names is None:
        names = best_markers(find_markers(adata, key), each, most)
    if not len(names := [names] if isinstance(names, str) else list(names)):
        raise InputError("There are no genes to show. Name some.")
    return names


def genes(
    adata: Sections,
    names: Genes = None,
    key: str = "domain",
    *,
    cmap: str | Colormap = "viridis",
    ax: Targets = None,
    **page: Unpack[MapPage],
) -> Figure:
    """Genes or proteins on the tissue, by default top markers. Several sections get a row each.

    Each gene has its own scale, the same in every section, whose top is in its title.
    """
    expression = expression_of(adata, names, key)
    views = [view for view in views_of(adata, key) if view.name in expression]
    tops = {
        name: max(float(one[name].values.max(initial=1e-9)) for one in expression.values())
        for name in expression[views[0].name]
    }
    is_one = len(tops) == 1
    bar = (
        ColourBar(UNIT, 0, max(tops.values()), cmap)
        if is_one
        else ColourBar(UNIT, 0, 1, cmap, ("0", "max"))
    )
    panels = [
        Panel(
            view,
            panel_title(views, view, name if is_one else f"{name} (max {tops[name]:.1f})"),
            bar.of(gene.dense()[view.rows] * (bar.high / tops[name])),
        )
        for view in views
        for name, gene in expression[view.name].items()
    ]
    page.setdefault("columns", None if is_one or len(views) == 1 else len(tops))
    return tissue_maps(panels, bar, ax, is_simulated(adata), **page)


def marker_heatmap(
    adata: Sections,
    names: Genes = None,
    key: str = "domain",
    *,
    cmap: str | Colormap = "RdBu_r",
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """Top markers' standardised means in each domain, beside a dendrogram of the domains."""
    names = _named(adata, names, key, 5, MOST_IN_A_HEAT_MAP)
    totals = [expression_totals(required_pools(one, key)) for _, one in with_counts(adata, key)]
    table = standardised_means(totals, names)
    return gene_heat_map(table, key, simulated=is_simulated(adata), cmap=cmap, ax=ax, **page)


def gene_heat_map(
    table: pd.DataFrame,
    key: str,
    *,
    simulated: bool,
    cmap: str | Colormap = "RdBu_r",
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    with drawing(ax, simulated, **page) as sheet:
        bar = ColourBar("Mean expression (z-score)", -2, 2, cmap)
        heat_map(sheet, table, bar, numbered=False, tree=True, labels=("", key))
    return sheet.figure


def standardised_means(
    sections: Sequence[Mapping[str, Expression]], names: Sequence[str]
) -> pd.DataFrame:
    """Labels × genes: how far a label's mean lies from that of all spots, in their SD."""
    labels = pd.Index([name for one in sections for own in one.values() for name in own.groups])
    if not (assays := expression_means(sections, labels := labels.unique()).values()):
        raise InputError(NO_COUNTS)
    places = _places(names, [features for features, _ in assays])
    scores = [
        np.where(one.sizes[:, None], one.means - one.overall, np.nan)
        / np.sqrt(one.variances + 1e-9)
        for _, one in assays
    ]
    return pd.DataFrame(np.hstack(scores)[:, places], labels, list(names)).dropna(how="all")


def violins(
    adata: Sections,
    names: Genes = None,
    key: str = "domain",
    *,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """Stacked violins: a row for each gene, and a violin for each domain."""
    expression = expression_of(adata, names, key)
    return distributions(adata, expression, key, as_violins=True, palette=palette, ax=ax, **page)


def boxes(
    adata: Sections,
    names: Genes = None,
    key: str = "domain",
    *,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """The same as box plots."""
    expression = expression_of(adata, names, key)
    return distributions(adata, expression, key, as_violins=False, palette=palette, ax=ax, **page)


def distributions(
    adata: Sections,
    expression: Levels,
    key: str,
    *,
    as_violins: bool,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    colours, names = colours_of(adata, key, palette), list(next(iter(expression.values())))
    found = pd.concat([labels_of(one, key) for one in by_sample(adata, key).values()])
    codes, labels = pd.Index(list(colours)).get_indexer(found), wrapped(colours)
    with drawing(ax, is_simulated(adata), **page) as sheet:
        width = min(sheet.text_width(wrapped(names)) + 22 + 8 * len(colours), TWO_COLUMNS)
        turned = (longest := sheet.text_width(labels)) > 6
        axes = sheet.grid(width, 14 + longest * turned + 12 * len(names), len(names))
        for own, name, title in zip(axes, names, wrapped(names), strict=True):
            values = np.concatenate([one[name].dense() for one in expression.values()])
            for place, colour in enumerate(colours.values()):
                if len(inside := np.sort(values[(codes == place) & np.isfinite(values)])):
                    _shape(
                        own,
                        inside[:: len(inside) // MOST_SPOTS_IN_A_VIOLIN + 1],
                        place,
                        colour,
                        as_violins,
                    )
            own.set_ylabel(title, rotation=0, ha="right", va="center")
            own.set(xlim=(-0.6, len(colours) - 0.4), xticks=[])
            own.set_ylim(0, max(own.get_ylim()[1], 1))
            own.locator_params(axis="y", nbins=2)
        axes[-1].set_xticks(range(len(labels)), labels, rotation=90 * turned)
        axes[-1].set_xlabel(key)
        axes[0].set_title(UNIT)
        sheet.figure.align_ylabels(axes)
    return sheet.figure


def _shape(ax: Axes, values: Floats, place: int, colour: str, as_violin: bool) -> None:
    if as_violin and np.ptp(values) > 1e-6:
        parts: Any = ax.violinplot(values, [place], widths=0.85, showextrema=False)
        parts["bodies"][0].set(facecolor=colour, alpha=1)
    else:
        line = {"color": "black", "linewidth": 0.5}
        ax.boxplot(
            values,
            positions=[place],
            widths=0.7,
            patch_artist=True,
            showfliers=False,
            showcaps=False,
            manage_ticks=False,
            boxprops={"facecolor": colour, "linewidth": 0.5},
            medianprops=line,
            whiskerprops=line,
        )
