"""Tables whose rows are matched to a section's spots by barcode."""

from pathlib import Path

import numpy as np
import pandas as pd

from tissuedomains.core import keys
from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.tables import BARCODE_COLUMNS, find_column, plain, read_table


def match_barcodes(wanted: pd.Index, offered: pd.Index, source: object) -> Ints:
    """For each wanted barcode, its position in `offered`, or -1."""
    rows = _positions(wanted, offered, source)
    if (rows < 0).all():
        raise InputError(
            f"No barcode in {source} matches the section. It has {examples(offered)}, and the "
            f"section has {examples(wanted)}. Check that both are from the same sample."
        )
    return rows


def _positions(wanted: pd.Index, offered: pd.Index, source: object) -> Ints:
    wanted, offered = wanted.astype(str), offered.astype(str)
    if wanted.equals(offered) and wanted.is_unique:
        return np.arange(len(wanted))
    if offered.is_unique and ((rows := offered.get_indexer(wanted)) >= 0).any():
        return rows
    if not wanted.isin(offered).any() and _essence(wanted).is_unique:
        wanted, offered = _essence(wanted), _essence(offered)
    relevant = np.flatnonzero(offered.isin(wanted))
    offered = offered[relevant]
    if not offered.is_unique:
        raise InputError(
            f"{source} lists {examples(offered[offered.duplicated()].unique())} more than once. "
            "Keep one row for each spot, from this sample only."
        )
    return np.append(relevant, -1)[offered.get_indexer(wanted)]


def _essence(barcodes: pd.Index) -> pd.Index:
    """Without what tools change: letter case, and a 10x barcode's `-1`, which R makes `.1`."""
    return barcodes.str.upper().str.replace(r"(?<=[ACGT]{4})[-.]1$", "", regex=True)


def count_matches(wanted: pd.Index, offered: pd.Index) -> int:
    return int(_essence(wanted.astype(str)).isin(_essence(offered.astype(str))).sum())


def read_by_barcode(
    path: Path, barcodes: pd.Index, *, text: bool = True, sample: str | None = None
) -> pd.DataFrame:
    """The table's other columns, in the order of `barcodes`. Unlisted spots get NaN.

    If the table has a column of samples that names `sample`, only its rows are used.
    """
    table = read_table(path, text=text)
    owners = find_column(table, keys.SAMPLE_COLUMNS)
    if owners is not None and (owners == sample).any():
        table = table[owners == sample].drop(columns=owners.name)
    in_header = count_matches(barcodes, table.columns)
    key = _barcode_column(table, barcodes)
    if in_header > max(2, count_matches(barcodes, pd.Index(table.iloc[:, key]))):
        table = table.set_index(table.columns[0]).T.reset_index()
        key = 0
    elif count_matches(barcodes, table.columns[[key]]):
        table = read_table(path, header=False, text=text)
    table = table[table.iloc[:, key].notna()]
    # Unnamed columns before the barcodes are row numbers.
    others = [i for i, name in enumerate(table.columns) if i > key or (i < key and name != "")]
    if table.iloc[:, key].duplicated().any():
        table = table[~table.iloc[:, [key, *others]].duplicated()]
    rows = match_barcodes(barcodes, pd.Index(table.iloc[:, key]), path)
    return table.iloc[:, others].reset_index(drop=True).reindex(rows).set_axis(barcodes)


def _barcode_column(table: pd.DataFrame, barcodes: pd.Index) -> int:
    """The column that matches, preferring one named so: row numbers can match numeric IDs."""
    named = [i for i, name in enumerate(table.columns) if plain(name) in BARCODE_COLUMNS]
    for position in named:
        if count_matches(barcodes, pd.Index(table.iloc[:, position])):
            return position
    candidates = [*named, *range(min(table.shape[1], 8))]
    return max(candidates, key=lambda i: count_matches(barcodes, pd.Index(table.iloc[:, i])))
