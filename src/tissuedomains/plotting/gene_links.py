"""Figures of the link between regions and genes."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.plotting.charts import heat_map
from tissuedomains.plotting.expression import UNIT, expression_of
from tissuedomains.plotting.legends import ColourBar
from tissuedomains.plotting.maps import limits
from tissuedomains.plotting.page import (
    ONE_COLUMN,
    TWO_COLUMNS,
    Box,
    Page,
    Sheet,
    Targets,
    drawing,
    rows_for,
    set_title,
    wrapped,
)
from tissuedomains.plotting.panels import Panel, draw_maps
from tissuedomains.plotting.regions import BARS, region_record
from tissuedomains.plotting.views import View, is_simulated, views_of

MOST_REGIONS_SHOWN, MAPS_IN_A_ROW = 8, 4


def _linked(adata: Sections, key: str) -> tuple[AnnData, View, Any, pd.Series]:
    """The section, its record, and for each region the factor that stands out most in it."""
    record, views = region_record(section := as_list(adata)[0], key), views_of(adata, key)
    if "factor_matrix" not in record:
        raise InputError("There are no gene factors here. Run td.link_genes first.")
    if len(views) > 1:
        raise InputError("Each section has its own regions × factors matrix. Draw one at a time.")
    return section, views[0], record, record["factor_matrix"].idxmax(axis=1)[:MOST_REGIONS_SHOWN]


def _map(sheet: Sheet, box: Box, view: View, title: str, values: Floats, unit: str) -> None:
    bar = ColourBar(unit, *limits([own := np.asarray(values, float)[view.rows]]))
    draw_maps(sheet.part(box), [Panel(view, title, bar.of(own))], bar)


def factors(adata: Sections, key: str = "region", **page: Unpack[Page]) -> Figure:
    """The regions × factors matrix, and the map of each region's leading factor."""
    section, view, record, leading = _linked(adata, key)
    matrix, rows = record["factor_matrix"], rows_for(len(leading), MAPS_IN_A_ROW)
    with drawing(None, is_simulated(adata), **page) as sheet:
        heights = [max(14 + 4 * len(matrix), 42), *[40] * rows]
        top, *below = sheet.open(TWO_COLUMNS, sum(heights)).rows(*heights)
        bar = ColourBar("Relative mean activity", -1, 1, "RdBu_r")
        heat_map(sheet.part(top), matrix, bar, labels=("factor", "region"))
        cells = [box for row in below for box in row.columns(min(len(leading), MAPS_IN_A_ROW))]
        for number, (region, factor) in enumerate(leading.items()):
            activity = section.obsm[ResultKeys(key).factors][:, int(factor) - 1]
            title = f"factor {factor} (region {region})"
            _map(sheet, cells[number], view, title, activity, "Activity")
    return sheet.figure


def factor_genes(adata: Sections, key: str = "region", **page: Unpack[Page]) -> Figure:
    """For each region's leading factor: its genes' correlation with morphology, and two maps."""
    section, view, record, leading = _linked(adata, key)
    table = record["factor_genes"]
    shown = [genes for factor in leading.unique() if len(genes := table[table["factor"] == factor])]
    (expression,) = expression_of(section, [genes["gene"].iloc[0] for genes in shown], key).values()
    with drawing(None, is_simulated(adata), **page) as sheet:
        rows = sheet.open(TWO_COLUMNS, 46 * len(shown)).rows(*[1] * len(shown))
        names = min(sheet.text_width(wrapped(table["gene"])), 35) + 3
        for genes, row in zip(shown, rows, strict=True):
            (chart, gene_map, feature_map), top = row.columns(3), genes.iloc[0]
            bars = sheet.axes_at(chart.inset(names, 2 * sheet.line, 4, 3 * sheet.line))
            bars.barh(range(len(genes)), genes["r_morphology"], color=BARS)
            bars.set_yticks(range(len(genes)), wrapped(genes["gene"]))
            bars.set(
                xlim=(-1, 1), ylim=(len(genes) - 0.5, -0.5), xlabel="Pearson r with the feature"
            )
            set_title(bars, f"factor {top['factor']}")
            _map(sheet, gene_map, view, top["gene"], expression[top["gene"]].dense(), UNIT)
            feature = top["sign"] * section.obsm[ResultKeys(key).embedding][:, top["feature"] - 1]
            title = f"feature {top['feature']} (region {top['region']})"
            _map(sheet, feature_map, view, title, feature, "Morphology feature")
    return sheet.figure


def gene_prediction(
    table: pd.DataFrame, *, n_genes: int = 500, ax: Targets = None, **page: Unpack[Page]
) -> Figure:
    """Morphology against the colour baseline, for the most variable genes of `td.predict_genes`."""
    with drawing(ax, **page) as sheet:
        (axes,) = sheet.grid(ONE_COLUMN, 80)
        axes.scatter(
            table["r_colour"][:n_genes], table["r_morphology"][:n_genes], 3, BARS, linewidths=0
        )
        axes.axline((0, 0), slope=1, color="black", linewidth=0.5)
        axes.set(xlabel="Held-out r from colour", ylabel="Held-out r from morphology")
        set_title(axes, f"Gene prediction ({table.attrs['validation']})")
    return sheet.figure
