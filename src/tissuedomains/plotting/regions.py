"""Figures of morphological regions, and of their agreement with an annotation."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from tissuedomains.analysis import agreement
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.plotting.charts import heat_map
from tissuedomains.plotting.colours import Palette, colours_for, colours_of
from tissuedomains.plotting.legends import ColourBar, Legend, as_bytes
from tissuedomains.plotting.maps import labelled, panel_title, section_panels
from tissuedomains.plotting.page import TWO_COLUMNS, Page, Targets, drawing, set_title, wrapped
from tissuedomains.plotting.panels import MapPage, Panel, draw_maps, tissue_maps
from tissuedomains.plotting.views import View, is_simulated, views_of

MOST_SCATTERED = 5000
MARKER, BARS = "#f0e442", "#0072b2"


def region_record(adata: AnnData, key: str) -> Any:
    if ResultKeys(key).rgb not in adata.obsm:
        raise InputError(f"There are no regions called {key!r} here. Run td.find_regions first.")
    return adata.uns[key]


def patches(
    adata: Sections, key: str = "region", *, ax: Targets = None, **page: Unpack[Page]
) -> Figure:
    """The spots on the image, with one spot's window: a check of the placement and the scale."""
    window = region_record(as_list(adata)[0], key)["settings"]["window"]
    views = views_of(adata, key)
    dots = [as_bytes([MARKER]).repeat(len(view.places), axis=0) for view in views]
    panels = section_panels(views, dots, f"Spots, and one window of {window:g} µm", image=True)
    with drawing(ax, is_simulated(adata), **page) as sheet:
        for own, view in zip(draw_maps(sheet, panels, size=0.3), views, strict=True):
            if view.microns:
                side, places = window / view.microns, view.places
                middle = places[np.linalg.norm(places - places.mean(axis=0), axis=1).argmin()]
                own.add_patch(
                    Rectangle(tuple(middle - side / 2), side, side, fill=False, linewidth=1)
                )
    return sheet.figure


def morphology(adata: Sections, key: str = "region", **page: Unpack[Page]) -> Figure:
    """Three reduced features as colours, alone and on the tissue, and each count's score."""
    views = views_of(adata, key)
    records = [region_record(view.adata, key) for view in views]
    columns = 3 if any(record.get("count_scores") for record in records) else 2
    with drawing(None, is_simulated(adata), **page) as sheet:
        page_box = sheet.open(60 * columns, 60 * len(views))
        for row, view, record in zip(page_box.rows(*[1] * len(views)), views, records, strict=True):
            cube, tissue, *chart = row.columns(columns)
            rgb = view.adata.obsm[ResultKeys(key).rgb][view.rows]
            known = np.isfinite(rgb).all(axis=1)
            _colour_cube(sheet.axes_at(cube.inset(3, 3, 5, 3), projection="3d"), rgb[known])
            faces = (255 * np.column_stack([np.nan_to_num(rgb), known])).astype(np.uint8)
            title = "Like colours, like morphology" if len(views) == 1 else view.name
            draw_maps(sheet.part(tissue), [Panel(view, title, faces, True)])
            if scores := record.get("count_scores"):
                ax = sheet.axes_at(
                    chart[0].inset(4.5 * sheet.line, 2 * sheet.line, 2, 3 * sheet.line)
                )
                ax.bar(list(scores), list(scores.values()), color=BARS)
                ax.axhline(0.9 * max(scores.values()), color="black", linestyle="--")
                ax.set(xlabel="Regions", ylabel="Calinski–Harabasz score")
                set_title(ax, "Dashed: 90% of the best")
    return sheet.figure


def _colour_cube(space: Any, rgb: Floats) -> None:
    shown = rgb[:: len(rgb) // MOST_SCATTERED + 1]
    space.scatter(*shown.T, c=shown, s=3, linewidths=0, depthshade=False, rasterized=True)
    space.set(xticks=[], yticks=[], zticks=[])
    for axis, name in (("x", "red"), ("y", "green"), ("z", "blue")):
        getattr(space, f"set_{axis}label")(name, labelpad=-12)


def dice(
    adata: Sections,
    annotation: pd.Series | str,
    key: str = "domain",
    *,
    palette: Palette = None,
    **page: Unpack[Page],
) -> Figure:
    """The domains, an annotation (a series, or a column of `obs`), and their Dice matrix."""
    is_column = isinstance(annotation, str)
    views = views_of(adata, key, [key, annotation] if is_column else [key])
    if not is_column and len(as_list(adata)) > 1:
        raise InputError("For several AnnData, put the annotation in a column of obs and name it.")
    owners = [view.adata for view in views]
    references = [
        one.obs[annotation] if isinstance(annotation, str) else annotation.reindex(one.obs_names)
        for one in owners
    ]
    found = Legend(colours_of(adata, key, palette))
    names = pd.concat(references).astype("category").cat.categories
    annotated = Legend(colours_of(adata, annotation) if is_column else colours_for(names))
    labels = pd.concat([one.obs[key] for one in owners], ignore_index=True)
    matrix = agreement.dice(labels, pd.concat(references, ignore_index=True))
    with drawing(None, is_simulated(adata), **page) as sheet:
        maps_height = 55 * np.clip(_tallness(views[0]), 0.3, 1.3) + 10
        # Legends that are too wide to stand beside their maps need room below them.
        if max(one.size(sheet, height=maps_height)[0] for one in (found, annotated)) > 30:
            maps_height += max(one.size(sheet, width=85)[1] for one in (found, annotated))
        names = sheet.text_width(wrapped(matrix.columns))
        heights = [maps_height] * len(views) + [max(12 + names + 4 * len(matrix), 34)]
        *rows, last = sheet.open(TWO_COLUMNS, sum(heights)).rows(*heights)
        for row, view, reference in zip(rows, views, references, strict=True):
            both = {key: (view.adata.obs[key], found), "Annotation": (reference, annotated)}
            for box, (title, (own, legend)) in zip(row.columns(2), both.items(), strict=True):
                colours = labelled(view, own, legend)
                draw_maps(
                    sheet.part(box),
                    [Panel(view, panel_title(views, view, title), colours, True)],
                    legend,
                )
        bar = ColourBar("Dice index", 0, 1, "Blues")
        heat_map(sheet.part(last), matrix, bar, labels=(key, "Annotation"))
    return sheet.figure


def _tallness(view: View) -> float:
    left, top, right, bottom = view.bounds
    return (bottom - top) / (right - left)


def comparison(
    adata: AnnData,
    labels: pd.DataFrame,
    *,
    palette: Palette = None,
    ax: Targets = None,
    **page: Unpack[MapPage],
) -> Figure:
    """A map for each column of the labels that `td.compare_regions` returns."""
    views = views_of(adata, "region")
    panels = [
        Panel(view, panel_title(views, view, str(name)), labelled(view, found, legend))
        for view in views
        for name, found in labels.items()
        for legend in [Legend(colours_for(found.astype("category").cat.categories, palette))]
    ]
    return tissue_maps(panels, None, ax, is_simulated(adata), **page)
