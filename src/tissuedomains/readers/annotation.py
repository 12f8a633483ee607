"""Reference labels, which are only ever scored against."""

from pathlib import Path

import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.barcodes import read_by_barcode
from tissuedomains.readers.measured_columns import without_asides
from tissuedomains.readers.outlines import is_geojson, labels_from_outlines
from tissuedomains.readers.tables import find_column

LABEL_COLUMNS = ("annotation", "label", "labels", "layer", "domain", "region", "cluster")


def read_annotation(
    path: Path,
    barcodes: pd.Index,
    coordinates: Floats | None = None,
    sample: str | None = None,
    to_scan: Floats | None = None,
) -> pd.Series:
    """Each spot's label, from a table or from outlines, or NaN for a spot that has none."""
    if is_geojson(path) and coordinates is not None:
        labels = labels_from_outlines(path, coordinates, to_scan).set_axis(barcodes)
    else:
        labels = label_column(read_by_barcode(path, barcodes, sample=sample), path)
    if labels.isna().all():
        raise InputError(f"{path} gives no spot of this section a label. Fill in its labels.")
    return labels.where(labels.isna(), labels.astype(str)).astype("category").rename("annotation")


def label_column(table: pd.DataFrame, path: Path) -> pd.Series:
    labels = find_column(table, LABEL_COLUMNS)
    if labels is None and (rest := without_asides(table)).shape[1] == 1:
        labels = rest.iloc[:, 0]
    if labels is None:
        raise InputError(
            f"{path} needs one column of labels beside the barcodes, and has "
            f"{examples(table.columns, 6) or 'none'}. Name that column 'annotation'."
        )
    return labels
