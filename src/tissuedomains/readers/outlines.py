"""Outlines in GeoJSON, as QuPath exports them."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, reading
from tissuedomains.readers.tables import open_file, suffix

UNCLASSIFIED = "unclassified"


def is_geojson(path: Path) -> bool:
    return suffix(path) in (".geojson", ".json")


def labels_from_outlines(path: Path, coordinates: Floats) -> pd.Series:
    """Each spot's class, from the smallest outline around it, or NaN."""
    import shapely

    with reading(path, "GeoJSON"), open_file(path) as file:
        content = json.load(file)
        features = content if isinstance(content, list) else content.get("features", [content])
        shapes = [
            (shapely.geometry.shape(one.get("geometry", one)), _class_of(one)) for one in features
        ]
    labels = np.full(len(coordinates), None, object)
    for shape, name in sorted(shapes, key=lambda pair: -pair[0].area):
        labels[shapely.contains_xy(shapely.make_valid(shape), *coordinates[:, :2].T)] = name
    if all(label is None for label in labels):
        raise InputError(
            f"No outline in {path} holds a spot. Draw them in the units of the spots' coordinates, "
            "which for Visium are the pixels of the full-resolution image."
        )
    return pd.Series(labels)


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
