"""Reference labels, which are only ever scored against."""

from pathlib import Path

import pandas as pd

from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.barcodes import read_by_barcode
from tissuedomains.readers.tables import find_column

LABEL_COLUMNS = ("annotation", "label", "labels", "layer", "domain", "region", "cluster")


def read_annotation(path: Path, barcodes: pd.Index) -> pd.Series:
    """Each spot's label, or NaN for a spot that the file does not list."""
    table = read_by_barcode(path, barcodes)
    labels = table.iloc[:, 0] if table.shape[1] == 1 else find_column(table, LABEL_COLUMNS)
    if labels is None:
        raise InputError(
            f"{path} needs one column of labels beside the barcodes, and has "
            f"{examples(table.columns, 6) or 'none'}. Name that column 'annotation'."
        )
    if labels.isna().all():
        raise InputError(f"{path} gives no spot of this section a label. Fill in its labels.")
    return labels.where(labels.isna(), labels.astype(str)).astype("category").rename("annotation")
