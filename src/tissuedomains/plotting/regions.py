"""Figures of morphological regions."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tissuedomains.analysis import agreement
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.plotting.canvas import (
    Destination,
    finish,
    heat_map,
    new_figure,
    one_panel,
    panels,
    set_title,
)
from tissuedomains.plotting.maps import column, paint, paint_labels, paint_with_legend
from tissuedomains.readers import spots

MOST_SCATTERED = 5000


def region_record(adata: AnnData, key: str) -> Any:
    if ResultKeys(key).rgb not in adata.obsm:
        raise InputError(f"There are no regions called {key!r} here. Run td.find_regions first.")
    return adata.uns[key]


def patches(adata: AnnData, key: str = "region", *, save: Destination = None) -> Figure:
    """The spots on the image, with one spot's window: a check of the placement and the scale."""
    record = region_record(adata, key)
    window = record["settings"]["window"]
    side = window / record["microns_per_unit"]
    places = spots.coordinates(adata)[adata.obs[key].notna(), :2]
    middle = places[np.linalg.norm(places - places.mean(axis=0), axis=1).argmin()]
    figure, ax = one_panel(None, save)
    title = f"Spots, and one window of {window:g} µm"
    paint(
        ax,
        adata,
        title,
        key=key,
        image=True,
        facecolors="none",
        edgecolors="#f0e442",
        linewidths=0.7,
    )
    ax.add_patch(Rectangle(tuple(middle - side / 2), side, side, fill=False, linewidth=2))
    return finish(figure, save)


def morphology(adata: AnnData, key: str = "region", *, save: Destination = None) -> Figure:
    """Three reduced features as colours, alone and on the tissue, and each count's score."""
    scores = region_record(adata, key).get("count_scores")
    rgb = adata.obsm[ResultKeys(key).rgb]
    known = np.isfinite(rgb).all(axis=1)
    figure, n_panels = new_figure((15 if scores else 11, 5), save), 3 if scores else 2
    space, shown = figure.add_subplot(1, n_panels, 1, projection="3d"), rgb[known]
    shown = shown[:: len(shown) // MOST_SCATTERED + 1]
    space.scatter(*shown.T, c=shown, s=8, depthshade=False)
    space.set(xlabel="red", ylabel="green", zlabel="blue", xticks=[], yticks=[], zticks=[])
    faces = np.column_stack([np.nan_to_num(rgb), known])
    paint(
        figure.add_subplot(1, n_panels, 2),
        adata,
        "Like colours, like morphology",
        key=key,
        image=True,
        facecolors=faces,
    )
    if scores:
        ax = figure.add_subplot(1, n_panels, 3)
        ax.bar(list(scores), list(scores.values()), color="#0072b2")
        ax.axhline(0.9 * max(scores.values()), color="black", linestyle="--")
        ax.set(xlabel="regions")
        set_title(ax, "Calinski–Harabasz score, and 90% of the best")
    return finish(figure, save)


def dice(
    adata: AnnData, annotation: pd.Series | str, key: str = "domain", *, save: Destination = None
) -> Figure:
    """The regions, an annotation (a series, or a column of `obs`), and their Dice matrix."""
    reference = (
        column(adata, annotation)
        if isinstance(annotation, str)
        else annotation.reindex(adata.obs_names)
    )
    figure = new_figure((17, 5), save)
    found, annotated, matrix = figure.subplots(1, 3)
    paint_with_legend(found, adata, column(adata, key), key, key=key, image=True)
    paint_with_legend(annotated, adata, reference, "annotation", key=key, image=True)
    heat_map(
        matrix,
        agreement.dice(adata.obs[key], reference),
        "Dice index",
        vmin=0,
        vmax=1,
        cmap="Blues",
    )
    return finish(figure, save)


def comparison(adata: AnnData, labels: pd.DataFrame, *, save: Destination = None) -> Figure:
    """A map for each column of the labels that `td.compare_regions` returns."""
    figure, axes = panels(labels.shape[1], save)
    for ax, (name, found) in zip(axes, labels.items(), strict=True):
        paint_labels(ax, adata, found, str(name), key="region")
    return finish(figure, save)
