"""A table of the spots' coordinates, and of what else is known of them."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers import spots
from tissuedomains.readers.barcodes import match_barcodes, read_by_barcode
from tissuedomains.readers.columns import (
    SAMPLE_COLUMNS,
    SECTION,
    WITHIN_A_SECTION,
    coordinate_columns,
    words,
)
from tissuedomains.readers.identifiers import counts_rows, identifier_columns, row_names
from tissuedomains.readers.numerals import as_numbers, numbers, share_of_numbers
from tissuedomains.readers.positions import POSITION_COLUMNS, check_same_tissue, read_positions
from tissuedomains.readers.tables import plain, read_table
from tissuedomains.readers.tenx import unique_names

USUAL_FACTS = (keys.IN_TISSUE, *map(plain, SAMPLE_COLUMNS))


def listed_spots(path: Path) -> pd.Index:
    """Whatever the table may call its spots. Empty if it only counts its rows."""
    table = read_table(path)
    if table.shape[1] > 4 * len(table) and not coordinate_columns(table):
        return table.columns[1:]
    likely = [i for i in identifier_columns(table) if not counts_rows(table.iloc[:, i])]
    if (
        not likely
        and not coordinate_columns(table)
        and table.shape[1] > 2
        and not counts_rows(table.iloc[:, 0])
    ):
        likely = [0]
    names = [row_names(table, position).dropna() for position in likely]
    return pd.Index(pd.concat(names)) if names else pd.Index([], dtype="str")


def add_coordinates(adata: AnnData, path: Path) -> None:
    """Place the spots, and add the table's other columns to `obs`."""
    table = read_coordinates(path, adata.obs_names)
    adata.obsm[keys.SPATIAL] = table[["x", "y"]].to_numpy()
    for name, column in table.iloc[:, 2:].items():
        if name not in adata.obs or name in USUAL_FACTS:
            adata.obs[name] = column.array
    if keys.IN_TISSUE in table:
        adata.obs[keys.IN_TISSUE] = spots.in_tissue(adata).astype(int)
    if adata.X is not None and set(POSITION_COLUMNS[1:4]) <= set(table):
        _check_tissue(adata, path)


def _check_tissue(adata: AnnData, path: Path) -> None:
    """If the table is Space Ranger's own."""
    try:
        positions = read_positions(path)
        rows = match_barcodes(adata.obs_names, positions.index, path)
    except InputError:
        return
    if (rows >= 0).all():
        check_same_tissue(adata, rows, positions[keys.IN_TISSUE].to_numpy() != 0, path)


def read_coordinates(path: Path, barcodes: pd.Index) -> pd.DataFrame:
    """Each spot's x and y, then the table's other columns."""
    table = _by_order(path, barcodes)
    table = read_by_barcode(path, barcodes) if table is None else table
    if list(table.columns) == [1, 2, 3, 4, 5] and table[1].dropna().isin(["0", "1"]).all():
        table.columns = POSITION_COLUMNS[1:]
    axes = coordinate_columns(table) or ((0, 1) if table.shape[1] == 2 else None)
    if axes is None:
        raise InputError(
            f"{path} has the columns {examples(table.columns, 8)}, and it is unclear which are "
            "the coordinates. Name them x and y."
        )
    places = pd.DataFrame(places_in(table, axes, path), barcodes, ["x", "y"])
    others = [
        i for i, name in enumerate(table.columns) if i not in axes and name not in ("", "x", "y")
    ]
    facts = as_facts(_with_samples_filled(table.iloc[:, others], places["x"].notna()), path)
    return pd.concat(
        [places.reset_index(drop=True), facts.reset_index(drop=True)], axis=1
    ).set_axis(barcodes)


def _with_samples_filled(table: pd.DataFrame, is_placed: pd.Series) -> pd.DataFrame:
    """A spot that the table does not list joins the sample before it, and is left out there."""
    for position, (name, column) in enumerate([] if is_placed.all() else table.items()):
        is_coarse = SECTION.fullmatch(words(name)) or column.nunique() < len(column) / 10
        if is_coarse and not WITHIN_A_SECTION.fullmatch(words(name)):
            table.isetitem(position, column.where(is_placed.to_numpy(), column.ffill().bfill()))
    return table


def _by_order(path: Path, barcodes: pd.Index) -> pd.DataFrame | None:
    """The table as it stands, if neither it nor the section has names for the spots."""
    if not counts_rows(barcodes.to_series(name="")):
        return None
    table = read_table(path)
    if identifier_columns(table) or not coordinate_columns(table):
        return None
    if len(table) != len(barcodes):
        raise InputError(
            f"{path} has {len(table):,} rows for {len(barcodes):,} spots, and no barcodes to match "
            "them by. Add a column of barcodes to both tables."
        )
    return table


def places_in(table: pd.DataFrame, axes: tuple[int, ...], path: Path) -> Floats:
    x, y = (table.iloc[:, position] for position in axes)
    if x.dtype == y.dtype == object:
        # Together they show more of what their dots and commas mean.
        both = as_numbers(pd.concat([x, y], ignore_index=True), path).to_numpy()
        if np.isnan(both).sum() == x.isna().sum() + y.isna().sum():
            return both.reshape(2, -1).T
    return np.column_stack([numbers(x, path), numbers(y, path)])


def as_facts(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Columns for `obs`: amounts as numbers, and the rest as categories."""
    names = [
        plain(one) if plain(one) in USUAL_FACTS else str(one).replace("/", "_") for one in table
    ]
    columns = {
        name: _as_fact(column, path)
        for name, (_, column) in zip(unique_names(names), table.items(), strict=True)
    }
    return pd.DataFrame(columns, table.index)


def _as_fact(column: pd.Series, path: Path) -> pd.Series:
    is_name = SECTION.fullmatch(words(column.name))
    if column.dtype.kind in "iufb" and not is_name:
        return column.astype(int) if column.dtype == np.int16 else column
    if not is_name and share_of_numbers(column) == 1:
        try:
            parsed = numbers(column, path)
        except InputError:
            pass
        else:
            if (parsed % 1 > 0).any():
                return parsed
            if parsed.abs().max() < 2**53:
                return parsed.astype(int) if parsed.notna().all() else parsed
    return column.astype("str").astype(object).astype("category")
