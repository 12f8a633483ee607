"""Outlines in GeoJSON, as QuPath exports them."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, reading
from tissuedomains.readers.tables import open_file, suffix
from tissuedomains.spatial.sampling import even_rows
from tissuedomains.spatial.transforms import apply

UNCLASSIFIED = "unclassified"
# QuPath's outlines are taken to be on the scan and others not, unless the reverse fits far better.
CLEAR_LEAD = 0.5


class Outlines(NamedTuple):
    path: Path
    shapes: list[tuple[Any, str]]
    """Each of shapely's geometries, with its class."""
    is_qupath: bool = False


def is_geojson(path: Path) -> bool:
    return suffix(path) in (".geojson", ".json")


def scan_matrix(adata: AnnData, key: str = "domain") -> Floats | None:
    """From a result's spots to the pixels that QuPath counts on its scan, if it had one."""
    image = adata.uns.get(key, {}).get("image") or {}
    return np.asarray(image["matrix"]) if image.get("is_scan") else None


def labels_from_outlines(
    path: Path, coordinates: Floats, to_scan: Floats | None = None
) -> pd.Series:
    """Each spot's class, from the smallest outline around it, or NaN.

    With `to_scan`, the map from the spots to a scan, outlines may be in its pixels too.
    """
    return labels_inside(read_outlines(path), coordinates, to_scan)


def read_outlines(path: Path) -> Outlines:
    import shapely

    with reading(path, "GeoJSON"), open_file(path) as file:
        content = json.load(file)
        features = content if isinstance(content, list) else content.get("features", [content])
        shapes = [
            (shapely.geometry.shape(one.get("geometry", one)), _class_of(one)) for one in features
        ]
    is_qupath = any("objectType" in (one.get("properties") or {}) for one in features)
    return Outlines(path, shapes, is_qupath)


def labels_inside(
    outlines: Outlines, coordinates: Floats, to_scan: Floats | None = None
) -> pd.Series:
    import shapely

    path, shapes, is_qupath = outlines
    shapes = sorted(
        ((shapely.make_valid(one), name) for one, name in shapes), key=lambda pair: -pair[0].area
    )
    frames = [coordinates[:, :2]]
    if to_scan is not None and not np.allclose(to_scan, np.eye(3)):
        frames.insert(0 if is_qupath else 1, apply(to_scan, coordinates))
    options = [_labels(shapes, places) for places in frames]
    fits = (
        [0.0]
        if len(frames) == 1
        else [_fit(shapes, *pair) for pair in zip(frames, options, strict=True)]
    )
    labels = options[-1 if fits[-1] > fits[0] + CLEAR_LEAD else 0]
    if pd.isna(labels).all():
        raise InputError(
            f"No outline in {path} holds a spot. Draw them on the scan that --image names, or in "
            "the spots' coordinates, which for Visium are the pixels of the full-resolution image."
        )
    return pd.Series(labels)


def _labels(shapes: list[tuple[Any, str]], places: Floats) -> NDArray[Any]:
    import shapely

    labels = np.full(len(places), None, object)
    for shape, name in shapes:
        labels[shapely.contains_xy(shape, *places.T)] = name
    return labels


def _fit(shapes: list[tuple[Any, str]], places: Floats, labels: NDArray[Any]) -> float:
    """The share of the outlines that lies on the section, and of the section that lies in them."""
    import shapely

    placed = places[np.isfinite(places).all(axis=1)]
    section = shapely.multipoints(placed[even_rows(len(placed), 5000)]).convex_hull
    outlines = [shape for shape, _ in shapes]
    on_it = shapely.area(shapely.intersection(outlines, section)).sum()
    return float(on_it / max(shapely.area(outlines).sum(), 1e-30) + pd.notna(labels).mean())


def _class_of(feature: dict[str, Any]) -> str:
    properties = feature.get("properties") or {}
    named = properties.get("classification") or {}
    if not isinstance(named, dict):
        return str(named)
    return str(
        named.get("name")
        or ": ".join(named.get("names", ()))
        or properties.get("name")
        or UNCLASSIFIED
    )
