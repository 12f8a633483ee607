"""Counts as a plain table: spots × features, or features × spots."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.barcodes import best_match, count_matches
from tissuedomains.readers.columns import are_facts, coordinate_columns
from tissuedomains.readers.coordinate_tables import as_facts, listed_spots, places_in
from tissuedomains.readers.features import SYMBOL_COLUMNS
from tissuedomains.readers.identifiers import (
    are_row_numbers,
    counts_rows,
    identifier_columns,
    row_names,
)
from tissuedomains.readers.measured_columns import holds_numbers, measured_columns
from tissuedomains.readers.numerals import numeric_matrix
from tissuedomains.readers.tables import find_column, read_table

# Spatial Transcriptomics arrays name each spot by its place, such as 10x13.
ARRAY_PLACE = r"^X?(\d+(?:\.\d+)?)x(\d+(?:\.\d+)?)$"
TOTAL = re.compile(r"(?i)(grand )?(totals?|sum|mean|average):?")


def read_count_table(path: Path, coordinates: Path | None) -> AnnData:
    """The spots are the side that has coordinates."""
    table = read_table(path, text=False)
    listed = listed_spots(coordinates) if coordinates else None
    key, n_placed = _spot_column(table, listed)
    if not coordinate_columns(table) and (
        _n_placed(table.columns, listed) > n_placed or _has_places_in_rows(table)
    ):
        table, key = _turned(table, path), 0
    if listed is not None and len(listed):
        _check_named(None if key is None else table.iloc[:, key], listed, path)
    adata = _spots(table, key, path)
    names = adata.obs_names
    if keys.SPATIAL not in adata.obsm:
        if not names.is_unique:
            raise InputError(
                f"{path} lists {examples(names[names.duplicated()])} more than once. "
                "Give each spot its own name."
            )
        if _n_placed(names, None) == len(names):
            adata.obsm[keys.SPATIAL] = names.str.extract(ARRAY_PLACE).to_numpy(float)
    return adata


def _n_placed(names: pd.Index | pd.Series, listed: pd.Index | None) -> int:
    names = pd.Index(names).astype("str")
    if listed is None:
        return int(names.str.fullmatch(ARRAY_PLACE).sum())
    return count_matches(names, listed)


def _spot_column(table: pd.DataFrame, listed: pd.Index | None) -> tuple[int | None, float]:
    """The column that names the rows, and how many of them have a place."""
    likely = identifier_columns(table)
    placed = {i: _n_placed(row_names(table, i), listed) for i in likely}
    named = {i: n for i, n in placed.items() if not are_row_numbers(table.iloc[:, i])}
    first = table.iloc[:, 0]
    if (
        listed is not None
        and not named
        and first.is_unique
        and _n_placed(first, listed) >= 0.9 * len(table)
    ):
        return 0, len(table)
    return best_match(named if any(named.values()) else placed) or (None, 0)


def _has_places_in_rows(table: pd.DataFrame) -> bool:
    return {"x", "y"} <= set(table.iloc[:, 0].astype("str").str.lower())


def _check_named(names: pd.Series | None, listed: pd.Index, path: Path) -> None:
    """Row numbers would match some numeric IDs by chance."""
    if names is None or (
        counts_rows(names) and _n_placed(names, listed) < min(len(names), len(listed))
    ):
        raise InputError(
            f"{path} has no column of barcodes, and the coordinates are given for "
            f"{examples(listed)}. Add such a column, or put x and y in the same table."
        )


def _turned(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Features × spots as spots × features, without the columns that describe the features."""
    likely = identifier_columns(table) or [0]
    names = table.iloc[:, likely[0]]
    if (symbols := find_column(table, SYMBOL_COLUMNS)) is not None:
        names = symbols.fillna(names)
    is_spot = holds_numbers(table)
    is_spot[[i for i in likely if not i or not is_spot[i] or are_row_numbers(table.iloc[:, i])]] = (
        False
    )
    # Spots may well be called sample1, but not a few of them alone.
    if (facts := are_facts(table.columns) & is_spot).sum() < is_spot.sum() / 2:
        is_spot &= ~facts
    values = numeric_matrix(table.loc[:, is_spot], path).T
    turned = pd.DataFrame(values, columns=names.astype("str").fillna("").to_numpy(), copy=False)
    spots = pd.DataFrame({"barcode": table.columns[is_spot]})
    return pd.concat([spots, turned], axis=1)


def _spots(table: pd.DataFrame, key: int | None, path: Path) -> AnnData:
    table = table if key is None else _named_rows(table, key, path)
    names = pd.RangeIndex(1, len(table) + 1) if key is None else row_names(table, key)
    axes = coordinate_columns(table) or ()
    is_data = ~np.isin(np.arange(table.shape[1]), [*axes, *([] if key is None else [key])])
    is_index = [i for i in identifier_columns(table) if not i or are_row_numbers(table.iloc[:, i])]
    is_data[is_index] &= ~holds_numbers(table.iloc[:, is_index])
    rest = table.loc[:, is_data & (table.columns != "")]
    is_measured, values, features = measured_columns(rest, path)
    facts = rest.loc[:, ~is_measured]
    adata = AnnData(
        values,
        obs=as_facts(facts, path).set_axis(
            pd.Index(names.astype("str"), dtype=object).rename(None)
        ),
        var=features,
    )
    if axes:
        adata.obsm[keys.SPATIAL] = places_in(table, axes, path)
    if len(aside := adata.obs.columns[holds_numbers(facts) & facts.notna().any()]):
        adata.uns[keys.SET_ASIDE] = aside.tolist()
    return adata


def _named_rows(table: pd.DataFrame, key: int, path: Path) -> pd.DataFrame:
    """Without a last row of totals or of remarks. Any other row needs a barcode."""
    last = table.iloc[-1]
    name = last.iloc[key]
    if pd.isna(name) or TOTAL.fullmatch(str(name)) or (last.count() == 1 < len(last)):
        table = table.iloc[:-1]
    if (is_unnamed := table.iloc[:, key].isna()).any():
        raise InputError(
            f"Row {is_unnamed.argmax() + 1} of the data in {path} has no barcode. Fill it in, or "
            "delete the row."
        )
    if not len(table):
        raise InputError(f"{path} has no rows of data. Check that it is the right file.")
    return table
