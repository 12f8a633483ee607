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
from tissuedomains.readers.tables import (
    BARCODE_COLUMNS,
    as_numbers,
    find_column,
    numbers,
    plain,
    read_table,
)
from tissuedomains.readers.tenx import unique_names

# Spatial Transcriptomics arrays name each spot by its place, such as 10x13.
ARRAY_PLACE = r"^X?(\d+(?:\.\d+)?)x(\d+(?:\.\d+)?)$"
SPOT_FACTS = ("z", "in_tissue", "array_row", "array_col", *keys.SAMPLE_COLUMNS)


def read_count_table(path: Path, coordinates: Path | None) -> AnnData:
    """Read spots × features or features × spots. The spots are the side that has coordinates."""
    table = read_table(path, text=False)
    if coordinates is None and (pair := _coordinate_pair(table)):
        return _with_own_coordinates(table, pair, path)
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


def _coordinate_pair(table: pd.DataFrame) -> tuple[pd.Series, pd.Series] | None:
    for names in keys.COORDINATE_COLUMNS:
        x, y = (find_column(table, [name]) for name in names)
        if x is not None and y is not None:
            return x, y
    return None


def _with_own_coordinates(
    table: pd.DataFrame, pair: tuple[pd.Series, pd.Series], path: Path
) -> AnnData:
    """A table of spots. Its other columns of numbers, if it has any, are counts."""
    rest = table.drop(columns=[column.name for column in pair])
    barcodes = find_column(rest, BARCODE_COLUMNS)
    if barcodes is None and table.columns[0] in rest:
        barcodes = rest.iloc[:, 0]
    if barcodes is not None:
        rest = rest.drop(columns=[barcodes.name, ""], errors="ignore")
    names = (table.index + 1 if barcodes is None else barcodes).astype(str)
    is_count = [
        plain(name) not in map(plain, SPOT_FACTS) and as_numbers(column, path).notna().mean() > 0.5
        for name, column in rest.items()
    ]
    facts = rest.loc[:, ~np.array(is_count, bool)].rename(columns=plain)
    return AnnData(
        sparse.csr_matrix(numeric_matrix(rest.loc[:, is_count], path)),
        obs=facts.astype("category").set_axis(pd.Index(names, dtype=object).rename(None)),
        var=pd.DataFrame(index=unique_names(rest.columns[is_count])),
        obsm={keys.SPATIAL: np.column_stack([numbers(column, path) for column in pair])},
    )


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
    if pair := _coordinate_pair(table):
        x, y = pair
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
    if (owners := find_column(table, keys.SAMPLE_COLUMNS)) is not None:
        # A spot that the table does not list is left out later, for its lack of coordinates.
        places["sample"] = (
            owners.mask(places["x"].isna()).ffill().bfill().where(places["x"].isna(), owners)
        )
    return places
