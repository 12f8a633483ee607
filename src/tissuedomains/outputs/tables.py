"""Tables for people and spreadsheets."""

from pathlib import Path

import pandas as pd
from anndata import AnnData

from tissuedomains.core.keys import ResultKeys
from tissuedomains.readers import spots

# A spreadsheet runs a cell that starts so, unless it is a plain number.
FORMULA = r"^(?![-+]?[\d.]+(?:x[-\d.]+)?$)(?=[=+\-@\t\r])"


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table in which users' text stays text: a would-be formula gets a leading quote."""
    table = table.copy()
    for name, column in table.items():
        if not pd.api.types.is_numeric_dtype(column):
            text = column.astype("category")
            safe = (
                text.cat.categories.astype(str).astype(object).str.replace(FORMULA, "'", regex=True)
            )
            table[name] = safe.to_series(index=text.cat.categories).reindex(column).to_numpy()
    table.columns = table.columns.astype(object).str.replace(FORMULA, "'", regex=True)
    table.to_csv(path, index=False, lineterminator="\n")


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
