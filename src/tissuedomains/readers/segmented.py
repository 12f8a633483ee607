"""Visium HD's segmented cells."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError, reading
from tissuedomains.readers.barcodes import match_barcodes
from tissuedomains.readers.run_folder import Layout
from tissuedomains.readers.space_ranger import read_images
from tissuedomains.readers.tables import open_file
from tissuedomains.readers.tenx import read_tenx

FOLDER, OUTLINES = "segmented_outputs", "cell_segmentations.geojson"
MATRICES = ("filtered_feature_cell_matrix.h5", "filtered_feature_cell_matrix")


def find_segmented(path: Path, *, asked: bool) -> Path | None:
    """The matrix. A run folder has bins too, so its cells are taken only when `asked`."""
    if path.name.removesuffix(".gz").endswith(MATRICES):
        return path
    inside = (path / FOLDER, path / "outs" / FOLDER) if asked else ()
    found = (folder / name for folder in (path, *inside) for name in MATRICES)
    return next((matrix for matrix in found if matrix.exists()), None)


def read_segmented(matrix: Path, sample: str, *, images: bool) -> AnnData:
    layout = Layout(matrix.parent, matrix.name.rpartition(MATRICES[1])[0], matrix)
    if (outlines := layout.find(OUTLINES)) is None:
        raise InputError(f"{matrix.parent} has no {OUTLINES}. Copy it from {FOLDER}.")
    with reading(outlines, "cell outlines"), open_file(outlines) as file:
        cells = json.load(file, object_hook=_centre)["features"]
        names = pd.Index([f"cellid_{int(one['properties']['cell_id']):09d}-1" for one in cells])
        centres = np.array([*(one["geometry"] for one in cells), (np.nan, np.nan)])
    adata = read_tenx(matrix)
    adata.obsm[keys.SPATIAL] = centres[match_barcodes(adata.obs_names, names, outlines)]
    adata.uns[keys.SPATIAL] = {sample: read_images(layout, images)}
    return adata


def _centre(entry: dict[str, Any]) -> Any:
    """Each outline is reduced as it is parsed, since all their points would fill the memory."""
    if entry.get("type") not in ("Polygon", "MultiPolygon"):
        return entry
    rings = entry["coordinates"] if entry["type"] == "Polygon" else entry["coordinates"][0]
    x, y = zip(*rings[0][:-1], strict=True)
    return sum(x) / len(x), sum(y) / len(y)
