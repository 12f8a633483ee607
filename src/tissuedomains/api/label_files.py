"""Scoring label files against each other."""

import json
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from tissuedomains.analysis.agreement import dice, score
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.core.keys import LABELS, RESULT_FILE, ResultKeys
from tissuedomains.core.options import File
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.barcodes import match_barcodes
from tissuedomains.readers.labels import read_labelling
from tissuedomains.readers.numerals import numbers
from tissuedomains.readers.outlines import is_geojson, labels_from_outlines
from tissuedomains.spatial.sampling import even_rows

SILHOUETTE_SPOTS = 4000


def compare_labels(
    files: Sequence[File], *, annotation: File | None = None, embedding: File | None = None
) -> pd.DataFrame:
    """ARI, NMI, Dice and silhouette of label files or results folders, on the first one's spots.

    Each is scored against the annotation, or else against each other one. The silhouette is in
    the `embedding` of an .h5ad file, which is the first folder's own by default.
    """
    paths = [_label_file(Path(path)) for path in files]
    annotation, embedding = (Path(one) if one else None for one in (annotation, embedding))
    spots = read_labelling(paths[0])
    labels = {
        path: _aligned(path, spots, paths[0].parent)
        for path in [*paths, *([annotation] if annotation else [])]
    }
    # A marked spot was given its name, so it says nothing of the method.
    for marks in (path.parent / "tables/marks.csv" for path in paths):
        if annotation and marks.is_file():
            labels[annotation] = labels[annotation].mask(
                _aligned(marks, spots, marks.parent).notna()
            )
    pairs = [(path, annotation) for path in paths] if annotation else list(combinations(paths, 2))
    if not pairs:
        raise InputError(
            "There is nothing to compare with. Give a second label file, or --annotation."
        )
    points = _embedding(
        embedding or paths[0].with_name(RESULT_FILE), spots, required=embedding is not None
    )
    samples = dict(list(spots.groupby("sample", sort=False))) if _has_samples(spots) else {}
    rows = []
    for first, second in pairs:
        for sample, own in {"all": spots, **samples}.items():
            found, reference = labels[first][own.index], labels[second][own.index]
            if (found.notna() & reference.notna()).any():
                row = {
                    "labels": str(first),
                    "against": str(second),
                    "sample": sample,
                    **score(found, reference),
                }
                row["dice"] = dice(found, reference).max(axis=1).mean()
                rows.append(
                    row
                    | {
                        "silhouette": _silhouette(points, found),
                        "silhouette_against": _silhouette(points, reference),
                    }
                )
    if not rows:
        raise InputError("No spot has a label in both files. Check that they are of one section.")
    return pd.DataFrame(rows)


def _label_file(path: Path) -> Path:
    inside = [path / f"{label}s.csv" for label in LABELS.values()]
    return next((file for file in inside if file.is_file()), path)


def _has_samples(table: pd.DataFrame) -> bool:
    return "sample" in table and table["sample"].nunique() > 1


def _to_scan(folder: Path) -> Floats | None:
    """Outlines may have been drawn on the scan of the run that labelled the spots."""
    if not (path := folder / "run.json").is_file():
        return None
    with reading(path, "the record of a run"):
        image = json.loads(path.read_bytes())["samples"][0].get("image") or {}
        return np.array(image["matrix"]) if image.get("is_scan") else None


def _aligned(path: Path, spots: pd.DataFrame, folder: Path) -> pd.Series:
    if is_geojson(path):
        if not {"x", "y"} <= set(spots) or _has_samples(spots):
            raise InputError(
                f"To use {path}, the first label file needs the x and y of one section."
            )
        places = np.column_stack([numbers(spots[axis], path) for axis in "xy"])
        return labels_from_outlines(path, places, _to_scan(folder))
    table = read_labelling(path)
    if _has_samples(spots) and "sample" not in table and not spots["barcode"].is_unique:
        samples = examples(spots["sample"].unique())
        raise InputError(f"Barcodes repeat across {samples}, so {path} needs a sample column too.")
    by_sample = (
        "sample" in spots and "sample" in table and (_has_samples(spots) or _has_samples(table))
    )
    wanted, offered = (
        pd.Index(one["sample"] + " " + one["barcode"] if by_sample else one["barcode"])
        for one in (spots, table)
    )
    return table["label"].reindex(match_barcodes(wanted, offered, path)).set_axis(spots.index)


def _embedding(path: Path, spots: pd.DataFrame, *, required: bool) -> pd.DataFrame | None:
    if not (required or path.is_file()):
        return None
    adata = read_anndata(path)
    names = [
        name
        for name in (*(ResultKeys(label).embedding for label in LABELS.values()), "X_pca")
        if name in adata.obsm
    ]
    if not names:
        raise InputError(
            f"{path} has no embedding. Give a result.h5ad, or a file with obsm['X_pca']."
        )
    rows = match_barcodes(pd.Index(spots["barcode"]), adata.obs_names, path)
    return (
        pd.DataFrame(np.asarray(adata.obsm[names[0]])).reindex(rows).set_axis(spots.index).dropna()
    )


def _silhouette(points: pd.DataFrame | None, labels: pd.Series) -> float:
    if points is None:
        return np.nan
    from sklearn.metrics import silhouette_score

    known = labels.reindex(points.index).dropna()
    known = known.iloc[even_rows(len(known), SILHOUETTE_SPOTS)]
    if not 1 < known.nunique() < len(known):
        return np.nan
    return float(silhouette_score(points.loc[known.index], pd.factorize(known)[0]))
