"""What the domains are made of: cell types, structures, signatures and gradients."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from tissuedomains.api.gradients import Gradients
from tissuedomains.cohort.sections import Sections
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.plotting.charts import heat_map, stacked_bars
from tissuedomains.plotting.colours import UNLABELLED, Palette, colours_for, colours_of
from tissuedomains.plotting.expression import UNIT
from tissuedomains.plotting.legends import ColourBar, Legend
from tissuedomains.plotting.maps import labelled, section_panels
from tissuedomains.plotting.page import TWO_COLUMNS, Page, Targets, drawing, wrapped
from tissuedomains.plotting.panels import MapPage, draw_maps, split_keywords
from tissuedomains.plotting.views import View, is_simulated, views_of
from tissuedomains.readers.features import find_features

type Names = str | int | Sequence[str | int] | None
MOST_DOUBLINGS = 3
MOST_CURVES, MOST_SIGNATURES, MOST_NUMBERS = 8, 50, 60
MOST_VECTOR_POINTS = 2000
CELL_TYPE = "cell type"


def composition(
    table: pd.DataFrame,
    *,
    simulated: bool = False,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """A stacked bar of cell types for each domain, from `td.composition`. Samples count alike."""
    shares = _wide(table, "cell_type", "share", "td.composition")
    with drawing(ax, simulated, **page) as sheet:
        legend = Legend(colours_for(shares.columns, palette))
        stacked_bars(sheet, shares, legend, ("Share of the domain", "domain"))
    return sheet.figure


def enrichment(
    table: pd.DataFrame,
    *,
    simulated: bool = False,
    cmap: str | Colormap = "RdBu_r",
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """Each cell type's share of a domain over that of its sample, from `td.composition`."""
    ratios = _wide(table, "cell_type", "enrichment", "td.composition", absent=np.nan)
    with drawing(ax, simulated, **page) as sheet:
        bar = ColourBar("Enrichment (log2)", -MOST_DOUBLINGS, MOST_DOUBLINGS, cmap)
        doublings = np.log2(ratios.clip(lower=2.0**-MOST_DOUBLINGS))
        heat_map(sheet, doublings.T, bar, numbered=False, labels=("domain", ""))
    return sheet.figure


def signatures(
    table: pd.DataFrame,
    *,
    simulated: bool = False,
    cmap: str | Colormap = "RdBu_r",
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """The scores of `td.score_signatures`. Of more than 50 sets, each domain's best are shown."""
    scores = _wide(table, "signature", "score", "td.score_signatures", absent=np.nan).T
    places = scores.rank(ascending=False).min(axis=1).rank(method="first")
    scores = scores[places <= MOST_SIGNATURES]
    with drawing(ax, simulated, **page) as sheet:
        top = max(float(scores.abs().max(axis=None)), 0.01)
        heat_map(sheet, scores, ColourBar("Score (SD)", -top, top, cmap), labels=("domain", ""))
    return sheet.figure


def _wide(
    table: pd.DataFrame, across: str, value: str, maker: str, absent: float = 0
) -> pd.DataFrame:
    """Domains × `across`, as the mean over the samples that have the domain."""
    _check_columns(table, ["domain", across, value], maker)
    rows = [name for name in ("sample", "domain") if name in table]
    wide = table.pivot_table(value, rows, across, sort=False, dropna=True).fillna(absent)
    return wide.groupby(level="domain", sort=False).mean()


def _check_columns(table: pd.DataFrame, names: Sequence[str], maker: str) -> None:
    if not isinstance(table, pd.DataFrame) or table.empty or not set(names) <= set(table):
        raise InputError(f"Expected the table of {maker}, with rows of {examples(names, 9)}.")


def structures(
    adata: Sections,
    domains: Names = None,
    key: str = "domain",
    *,
    image: bool = False,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[MapPage],
) -> Figure:
    """The structures of these domains, or of all. The largest show their number in the table."""
    views, column = views_of(adata, key, [key]), ResultKeys(key).structure
    if any(column not in view.adata.obs for view in views):
        raise InputError(f"obs has no column {column!r}. Run td.find_structures first.")
    colours = colours_of(adata, key, palette)
    wanted = _chosen(domains, list(colours))
    chosen = {name: colour for name, colour in colours.items() if name in wanted}
    greyed = Legend(dict.fromkeys(colours, UNLABELLED) | chosen)
    faces = [labelled(view, view.adata.obs[key], greyed) for view in views]
    style, rest = split_keywords(page)
    with drawing(ax, is_simulated(adata), **rest) as sheet:
        axes = draw_maps(sheet, section_panels(views, faces, "", image), Legend(chosen), **style)
        for own, view in zip(axes, views, strict=True):
            obs = view.adata.obs
            numbers = obs[column].where(obs[key].astype("category").map(str, "ignore").isin(chosen))
            _number(own, view, numbers.iloc[view.rows], MOST_NUMBERS // len(views), sheet.font_size)
    return sheet.figure


def _number(ax: Axes, view: View, numbers: pd.Series, most: int, font_size: float) -> None:
    """On each structure's most central spot, as a ring's centre is not in it."""
    (left, right), (bottom, top), (x, y) = ax.get_xlim(), ax.get_ylim(), view.places.T
    numbers = numbers.where((x > left) & (x < right) & (y > top) & (y < bottom))
    codes, names = pd.factorize(numbers)
    sizes = np.bincount(codes + 1, minlength=1)[1:]
    box = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.6}
    apart = 2.2 * font_size / 72 * ax.figure.dpi * (right - left) / ax.bbox.width
    taken: list[Any] = []
    largest = np.argsort(-sizes, kind="stable")[:most]
    # A number would hide a speck.
    for code in largest[sizes[largest] >= sizes.max(initial=0) / 100]:
        own = view.places[codes == code]
        middle = own[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()]
        if all((np.abs(middle - other) > [0.8 * apart, 0.5 * apart]).any() for other in taken):
            taken.append(middle)
            ax.text(
                middle[0],
                middle[1],
                str(names[code]),
                ha="center",
                va="center",
                size="small",
                bbox=box,
            )


def _chosen(wanted: Names, names: Sequence[str]) -> list[str]:
    listed = names if wanted is None else [wanted] if isinstance(wanted, str | int) else wanted
    if unknown := [name for name in map(str, listed) if name not in names]:
        raise InputError(
            f"There is no domain {examples(unknown)}. There are {examples(names, 30)}."
        )
    return list(map(str, listed))


def structure_sizes(
    table: pd.DataFrame,
    *,
    simulated: bool = False,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """A point for each row of `td.find_structures`, hollow where the section's edge cuts it."""
    _check_columns(table, ["domain", "area", "at_edge", "unit"], "td.find_structures")
    if table["unit"].nunique() > 1:
        raise InputError("Only some of these samples have a scale. Draw those of one unit.")
    table = table[table["area"] > 0]
    codes, names = pd.factorize(table["domain"].astype(str))
    colours = np.array(list(colours_for(names, palette).values()))[codes]
    labels = [
        f"{name} (n = {count:,})"
        for name, count in zip(wrapped(names), np.bincount(codes), strict=True)
    ]
    rows = codes + np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
    with drawing(ax, simulated, **page) as sheet:
        (axes,) = sheet.grid(65 + sheet.text_width(labels), 16 + 5 * len(names))
        axes.scatter(
            table["area"],
            rows,
            6,
            np.where(table["at_edge"], "#ffffff", colours),
            edgecolors=colours,
            linewidths=0.5,
            rasterized=len(table) > MOST_VECTOR_POINTS,
        )
        unit = table["unit"].iloc[0]
        axes.set(xscale="log", xlabel=f"Area ({unit}²); hollow: cut by the edge", ylabel="domain")
        axes.xaxis.set(
            major_formatter=StrMethodFormatter("{x:,.10g}"), minor_formatter=NullFormatter()
        )
        axes.locator_params(axis="x", numticks=4)
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.4, -0.6)
    return sheet.figure


def gradients(
    found: Gradients,
    names: str | Sequence[str] | None = None,
    *,
    simulated: bool = False,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[Page],
) -> Figure:
    """Curves from `td.find_gradients`, with a panel for each assay and one for cell types.

    By default they are the strongest features among those that peak at different places.
    """
    peaks = found.peaks
    if names is None:
        shown = pd.concat([_spread(own) for _, own in peaks.groupby("assay", sort=False)])
    else:
        names = [names] if isinstance(names, str) else list(names)
        if not names or ((rows := find_features(names, pd.Index(peaks["feature"]))) < 0).any():
            raise InputError(f"The gradients lack some of {examples(names, 12)}. See their peaks.")
        shown = peaks.iloc[pd.unique(rows)]
    assays = {assay: own["feature"] for assay, own in shown.groupby("assay", sort=False)}
    legends = [Legend(colours_for(features, palette)) for features in assays.values()]
    with drawing(ax, simulated, **page) as sheet:
        width = 75 + max(legend.size(sheet, height=40)[0] for legend in legends)
        axes = sheet.grid(min(width, TWO_COLUMNS), 8 + 46 * len(assays), len(assays), sharex=True)
        for own, assay, legend in zip(axes, assays, legends, strict=True):
            profiles = found.profiles[found.profiles["assay"] == assay]
            for feature, colour in legend.colours.items():
                curve = profiles[profiles["feature"] == feature]
                own.plot(curve["position"], curve["mean"], color=colour)
            own.set(ylabel="Share of the cells" if assay == CELL_TYPE else UNIT, ylim=(0, None))
            for border in range(1, len(found.layers)) or [0]:
                own.axvline(border, color="#999999", linewidth=0.5, linestyle="--", zorder=0)
            legend.draw(sheet, own)
        if layers := wrapped(found.layers):
            turn: Any = (
                {"rotation": 45, "ha": "right"}
                if sheet.text_width(layers) * len(layers) > 55
                else {}
            )
            axes[-1].set_xticks(np.arange(len(layers)) + 0.5, layers, **turn)
            axes[-1].set(xlim=(0, len(layers)), xlabel="Depth through the layers")
        else:
            axes[-1].set_xlabel(f"Distance from the border ({found.unit}), negative inside")
    return sheet.figure


def _spread(peaks: pd.DataFrame) -> pd.DataFrame:
    """The strongest of each stretch of the axis, then the next strongest, in the order of peaks."""
    strong = peaks[peaks["explained"] >= peaks["explained"].max() / 10]
    turns = strong.groupby(pd.cut(strong["peak"], MOST_CURVES), observed=True).cumcount()
    return strong.iloc[np.argsort(turns, kind="stable")[:MOST_CURVES]].sort_values(
        "peak", kind="stable"
    )
