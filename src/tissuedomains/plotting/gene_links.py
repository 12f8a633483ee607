"""Figures of the link between regions and genes."""

from typing import Any

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.plotting.canvas import (
    Destination,
    finish,
    heat_map,
    new_figure,
    one_panel,
    set_title,
)
from tissuedomains.plotting.expression import expression_of
from tissuedomains.plotting.maps import paint
from tissuedomains.plotting.regions import region_record

MOST_REGIONS_SHOWN = 8


def _linked(adata: AnnData, key: str) -> tuple[Any, pd.Series]:
    """The record, and for each region the factor that stands out most in it."""
    record = region_record(adata, key)
    if "factor_matrix" not in record:
        raise InputError("There are no gene factors here. Run td.link_genes first.")
    return record, record["factor_matrix"].idxmax(axis=1)[:MOST_REGIONS_SHOWN]


def factors(adata: AnnData, key: str = "region", *, save: Destination = None) -> Figure:
    """The regions × factors matrix, and the map of each region's leading factor."""
    record, leading = _linked(adata, key)
    figure = new_figure((max(3 * len(leading), 11), 7), save)
    grid = figure.add_gridspec(2, len(leading))
    ax = figure.add_subplot(grid[0, :])
    heat_map(ax, record["factor_matrix"], "Relative mean activity", vmin=-1, vmax=1, cmap="RdBu_r")
    ax.set(xlabel="factor", ylabel="region")
    for number, (region, factor) in enumerate(leading.items()):
        activity = adata.obsm[ResultKeys(key).factors][:, int(factor) - 1]
        paint(
            figure.add_subplot(grid[1, number]),
            adata,
            f"factor {factor} (region {region})",
            key=key,
            array=activity,
        )
    return finish(figure, save)


def factor_genes(adata: AnnData, key: str = "region", *, save: Destination = None) -> Figure:
    """For each region's leading factor: its genes' correlation with morphology, and two maps."""
    record, leading = _linked(adata, key)
    shown = leading.unique()
    figure = new_figure((11, 3.2 * len(shown)), save)
    for factor, (bars, gene_map, feature_map) in zip(
        shown, figure.subplots(len(shown), 3, squeeze=False), strict=True
    ):
        genes = record["factor_genes"][record["factor_genes"]["factor"] == factor]
        bars.barh(range(len(genes)), genes["r_morphology"], color="#0072b2")
        bars.set_yticks(range(len(genes)), genes["gene"], parse_math=False)
        bars.set(xlim=(-1, 1), ylim=(len(genes) - 0.5, -0.5), xlabel="Pearson r with the feature")
        set_title(bars, f"factor {factor}")
        top = genes.iloc[0]
        paint(
            gene_map,
            adata,
            top["gene"],
            key=key,
            array=expression_of(adata, top["gene"], key).iloc[:, 0].to_numpy(),
        )
        feature = top["sign"] * adata.obsm[ResultKeys(key).embedding][:, top["feature"] - 1]
        paint(
            feature_map,
            adata,
            f"morphology feature {top['feature']} (region {top['region']})",
            key=key,
            array=feature,
        )
    return finish(figure, save)


def gene_prediction(table: pd.DataFrame, *, n_genes: int = 500, save: Destination = None) -> Figure:
    """Morphology against the colour baseline, for the most variable genes of `td.predict_genes`."""
    figure, ax = one_panel(None, save)
    ax.scatter(table["r_colour"][:n_genes], table["r_morphology"][:n_genes], s=8, color="#0072b2")
    ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
    ax.set(xlabel="held-out r from colour", ylabel="held-out r from morphology")
    set_title(ax, f"Gene prediction ({table.attrs['validation']})")
    return finish(figure, save)
