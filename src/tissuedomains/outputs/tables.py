"""Tables for people and spreadsheets."""

from pathlib import Path
from typing import TextIO

import pandas as pd
from anndata import AnnData

from tissuedomains.core.keys import ResultKeys
from tissuedomains.readers import spots

# A spreadsheet runs a cell that starts so, unless it is a plain number.
FORMULA = r"^(?![-+]?[\d.]+(?:x[-\d.]+)?$)(?=[=+\-@\t\r])"


def as_text(names: pd.Index) -> pd.Index:
    """A would-be formula gets a leading quote."""
    return names.astype(str).astype(object).str.replace(FORMULA, "'", regex=True)


def write_csv(table: pd.DataFrame, path: Path | TextIO, float_format: str | None = None) -> None:
    """Write a table in which users' text stays text."""
    table = table.set_axis(as_text(table.columns), axis=1)
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            codes, values = pd.factorize(table.iloc[:, position].astype(object))
            table.isetitem(position, as_text(values).append(pd.Index([""]))[codes])
    table.to_csv(path, index=False, lineterminator="\n", float_format=float_format)


def label_table(adata: AnnData, sample: str, key: ResultKeys) -> pd.DataFrame:
    places = spots.coordinates(adata)
    columns = {
        "barcode": adata.obs_names,
        "sample": sample,
        "x": places[:, 0],
        "y": places[:, 1],
        key.label: adata.obs[key.label].array,
        "confidence": adata.obs[key.confidence].to_numpy(float).round(4),
    }
    return pd.DataFrame(columns)
