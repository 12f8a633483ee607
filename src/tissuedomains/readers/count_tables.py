"""Counts and coordinates as plain tables."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.barcodes import count_matches, read_by_barcode
from tissuedomains.readers.tables import find_column, numbers, read_table
from tissuedomains.readers.tenx import unique_names

# Spatial Transcriptomics arrays name each spot by its place, such as 10x13.
ARRAY_PLACE = r"^X?(\d+(?:\.\d+)?)x(\d+(?:\.\d+)?)$"


def read_count_table(path: Path, coordinates: Path | None) -> AnnData:
    """Read spots × features or features × spots. The spots are the side that has coordinates."""
    table = read_table(path, text=False)
    if table.columns[0] == "" and (table.iloc[:, 0] == (table.index + 1).astype(str)).all():
        is_named_twice = pd.to_numeric(table.iloc[:, 1], errors="coerce").isna().all()
        table = table.iloc[:, 1:] if is_named_twice else table
    rows, columns = pd.Index(table.iloc[:, 0].astype(str).to_numpy()), table.columns[1:]
    counts = numeric_matrix(table.iloc[:, 1:], path)
    listed = _listed_spots(coordinates) if coordinates else None

    def n_placed(names: pd.Index) -> int:
        if listed is None:
            return int(names.str.extract(ARRAY_PLACE)[0].notna().sum())
        return count_matches(names, listed)

    if n_placed(columns) > n_placed(rows):
        rows, columns, counts = columns, rows, counts.T
    if not rows.is_unique:
        raise InputError(
            f"{path} lists {examples(rows[rows.duplicated()])} more than once. "
            "Give each spot its own name."
        )
    adata = AnnData(
        sparse.csr_matrix(counts),
        obs=pd.DataFrame(index=rows.astype(object)),
        var=pd.DataFrame(index=unique_names(columns)),
    )
    if coordinates is None and n_placed(rows) == len(rows):
        adata.obsm[keys.SPATIAL] = rows.str.extract(ARRAY_PLACE).to_numpy(float)
    return adata


def numeric_matrix(table: pd.DataFrame, source: object) -> Floats:
    matrix = np.empty(table.shape, np.float32)
    is_number = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], bool)
    matrix[:, is_number] = table.loc[:, is_number]
    for position in np.flatnonzero(~is_number):
        matrix[:, position] = numbers(table.iloc[:, position], source)
    return matrix


def _listed_spots(path: Path) -> pd.Index:
    return pd.Index(read_table(path).iloc[:, :2].to_numpy().ravel())


def read_coordinates(path: Path, barcodes: pd.Index) -> pd.DataFrame:
    """Each spot's x and y, and whether the file marks it as tissue."""
    table = read_by_barcode(path, barcodes)
    for pair in keys.COORDINATE_COLUMNS:
        x, y = (find_column(table, [name]) for name in pair)
        if x is not None and y is not None:
            break
    else:
        if table.shape[1] != 2:
            raise InputError(
                f"{path} has the columns {examples(table.columns, 8)}, and it is unclear which are "
                "the coordinates. Name them x and y."
            )
        x, y = table.iloc[:, 0], table.iloc[:, 1]
    places = pd.DataFrame({"x": numbers(x, path), "y": numbers(y, path)})
    if (flags := find_column(table, [keys.IN_TISSUE])) is not None:
        places[keys.IN_TISSUE] = ~flags.astype(str).str.upper().isin(["0", "FALSE"])
    return places
