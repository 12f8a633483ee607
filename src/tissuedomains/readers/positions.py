"""Space Ranger's table of where the spots lie, and whether it is this matrix's."""

import re
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core.arrays import Bools, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.numerals import DECIMAL_MARK, SEPARATOR, numbers
from tissuedomains.readers.tables import find_column, open_file, read_table, suffix

POSITION_COLUMNS = (
    "barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"
)  # fmt: skip
ROW = re.compile(r"[ACGT]+-\d+(,-?[\d.]+){5}")
# The shares of the tissue's spots on which a matrix and its positions may disagree, both ways.
FILTERED_SLACK, RAW_SLACK = 0.005, 0.05
# In a raw matrix, tissue is told from glass only if it has this many times the counts.
RAW_CONTRAST = 5


def read_positions(path: Path) -> pd.DataFrame:
    """The six standard columns, indexed by barcode, with or without their header."""
    with suppress(ValueError, OSError, EOFError, zlib.error):
        return _as_written(path)
    table = read_table(path)
    columns = [find_column(table, [name]) for name in POSITION_COLUMNS]
    if columns[0] is None and columns[-1] is not None:
        columns[0] = table.iloc[:, 0]
    if any(column is None for column in columns):
        if not str(table.columns[-3:][0])[:1].isdecimal():
            if all(column is None for column in columns[-2:]) and table.shape[1] >= 6:
                columns = [table.iloc[:, i] for i in range(-6, 0)]
        elif table.shape[1] == len(columns):
            columns = [column for _, column in read_table(path, header=False).items()]
    found = [column for column in columns if column is not None]
    if len(found) < len(POSITION_COLUMNS):
        raise InputError(
            f"{path} should have the columns {', '.join(POSITION_COLUMNS)}, but starts with "
            f"{examples(table.columns, 7)}. Use the file as Space Ranger wrote it."
        )
    barcodes, in_tissue, *places = found
    if not pd.api.types.is_numeric_dtype(in_tissue):
        in_tissue = in_tissue.str.upper().replace({"TRUE": "1", "FALSE": "0"})
    for column in places if table.attrs.get(SEPARATOR) == ";" else ():
        # No pixel is given to a thousandth, so 2.427 is a spreadsheet's 2427.
        column.attrs[DECIMAL_MARK] = column.attrs.get(DECIMAL_MARK) or ","
    parsed = [numbers(column, path) for column in (in_tissue, *places)]
    positions = pd.concat(parsed, axis=1, keys=POSITION_COLUMNS[1:]).set_axis(barcodes.to_numpy())
    if (gaps := positions.isna().any(axis=1)).any():
        raise InputError(
            f"{path} has empty cells for {examples(positions.index[gaps])}. Copy the file in full."
        )
    return positions.apply(lambda x: x.astype(np.int64) if (x % 1 == 0).all() else x)


def _as_written(path: Path) -> pd.DataFrame:
    """Space Ranger's own file needs no tidying, which is slow. Any other raises ValueError."""
    if suffix(path) == ".parquet":
        with open_file(path) as file:
            table = pd.read_parquet(file)
    else:
        with open_file(path) as file:
            first = file.readline(200).decode().strip()
        if not (has_header := first == ",".join(POSITION_COLUMNS)) and not ROW.fullmatch(first):
            raise ValueError
        table = pd.read_csv(path, header=None, skiprows=int(has_header), dtype={0: str})
        table.columns = pd.Index(POSITION_COLUMNS)
    if tuple(table.columns) != POSITION_COLUMNS or table.isna().any(axis=None):
        raise ValueError
    table = table.set_index("barcode").rename_axis(None)
    if any(kind.kind not in "iuf" for kind in table.dtypes):
        raise ValueError
    return table.astype(dict.fromkeys(POSITION_COLUMNS[1:4], np.int64))


def check_same_tissue(
    adata: AnnData, rows: Ints, is_inside: Bools, source: Path, *, is_raw: bool = False
) -> None:
    """Every slide has the same barcodes, so only where the tissue lies tells two samples apart.

    A mismatch one way alone is ordinary: people drop spots from the matrix, or from the tissue.
    """
    if is_inside[rows].all() or not is_inside.any():
        return
    depths = np.zeros(len(is_inside))
    depths[rows] = np.asarray(adata.X.sum(axis=1)).ravel()
    is_bare, is_covered, least = ~np.isin(np.arange(len(depths)), rows), depths > 0, FILTERED_SLACK
    if is_raw or is_bare.mean() < FILTERED_SLACK:
        background, usual = np.quantile(depths[~is_inside], 0.25), np.median(depths[is_inside])
        if usual <= RAW_CONTRAST * max(background, 1):
            return
        is_bare, is_covered, least = depths <= 2 * background, depths > usual / 2, RAW_SLACK
    n_outside, n_bare = (is_covered & ~is_inside).sum(), (is_bare & is_inside).sum()
    if min(n_outside, n_bare) > max(least * is_inside.sum(), 5):
        raise InputError(
            f"{source} seems to be another sample's: it puts {n_outside:,} barcodes that have "
            f"counts outside the tissue, and {n_bare:,} that have none inside it. Use the filtered "
            "matrix and the spatial folder of the same run."
        )
