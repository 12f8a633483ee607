"""Which column of a table names its rows."""

import re
from enum import IntEnum, auto

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.readers.columns import coordinate_columns, field_column, words
from tissuedomains.readers.numerals import share_of_numbers
from tissuedomains.readers.tables import BARCODE_COLUMNS, plain

# What R, readr and pandas call a column of row names when they read it and write it again.
UNNAMED = re.compile(r"|X(\.\d+)?|V1|\.\.\.\d+|Unnamed: \d+|index|level_0|rn|rowname|Row\.names")
NUMBERS_OF_SPOTS = re.compile(
    r"((cell|spot|object|entity|instance|bead|bin|nucleus)_?)?(id|label|number|num|no|nr|index)?"
)
ROWS_TO_PROBE = 2_000


class Kind(IntEnum):
    """The likeliest first."""

    NAMED = auto()
    TEXT = auto()
    NUMBERS = auto()
    ROW_NUMBERS = auto()


def _whole_numbers(column: pd.Series) -> Floats | None:
    cells = column.dropna()
    if len(cells) > ROWS_TO_PROBE and _whole_numbers(cells.iloc[:ROWS_TO_PROBE]) is None:
        return None
    if pd.api.types.is_float_dtype(cells):
        return cells.to_numpy() if (cells % 1 == 0).all() else None
    if not pd.api.types.is_integer_dtype(cells) and not (
        cells.astype("str").str.fullmatch(r"-?\d+(\.0)?").all()
    ):
        return None
    return cells.astype(float).to_numpy()


def are_row_numbers(column: pd.Series) -> bool:
    """Whole numbers under no name. R keeps them through sorting and filtering."""
    return bool(UNNAMED.fullmatch(str(column.name))) and _whole_numbers(column) is not None


def counts_rows(column: pd.Series) -> bool:
    """Row numbers that run from 0 or 1 without a gap, and so may name nothing."""
    values = _whole_numbers(column) if UNNAMED.fullmatch(str(column.name)) else None
    return (
        values is not None
        and len(values) > 0
        and values[0] in (0, 1)
        and bool((np.diff(values) == 1).all())
    )


def identifier_columns(table: pd.DataFrame) -> list[int]:
    """The positions of the columns that may name the rows, the likeliest first."""
    axes, ranks = coordinate_columns(table) or (), {}
    for position, (name, dtype) in enumerate(zip(table.columns, table.dtypes, strict=True)):
        is_named, is_unnamed = plain(name) in BARCODE_COLUMNS, UNNAMED.fullmatch(str(name))
        is_hinted = is_unnamed or NUMBERS_OF_SPOTS.fullmatch(words(name)) or not position
        is_outer = position in (1, table.shape[1] - 1)
        is_text = not pd.api.types.is_numeric_dtype(dtype)
        if position in axes or not (is_named or is_hinted or is_outer or is_text):
            continue
        column = table.iloc[:, position]
        probe = column.iloc[:ROWS_TO_PROBE]
        is_varied = probe.nunique() > len(probe) / 2
        kind: Kind | None
        if is_named and (is_varied or plain(name) != "id"):
            kind = Kind.NAMED
        elif share_of_numbers(column) < 0.5:
            kind = Kind.TEXT if is_varied or (name == "" and not position) else None
        else:
            kind = _kind_of_numbers(probe) if is_hinted and is_varied else None
            kind = kind or (Kind.NUMBERS if is_varied and _never_repeats(column) else None)
        if kind is not None and column.notna().any():
            usual = BARCODE_COLUMNS.index(plain(name)) if is_named else position
            is_numbered = kind == Kind.ROW_NUMBERS
            is_counted = is_numbered and counts_rows(column)
            ranks[position] = (is_numbered, not column.dropna().is_unique, kind, is_counted, usual)
    return sorted(ranks, key=ranks.__getitem__)


def _kind_of_numbers(column: pd.Series) -> Kind | None:
    if (values := _whole_numbers(column)) is None:
        return None
    if are_row_numbers(column):
        return Kind.ROW_NUMBERS
    # A bright protein's values can all differ too, but they do not climb from row to row.
    climbs = len(values) > 2 and (np.diff(values) > 0).mean() > 0.9
    is_named = NUMBERS_OF_SPOTS.fullmatch(words(column.name))
    return Kind.NUMBERS if climbs or is_named or values.min() > 1e6 else None


def _never_repeats(column: pd.Series) -> bool:
    """Whole numbers that all differ, though measurements as crowded would often coincide."""
    values = _whole_numbers(column)
    return bool(values is not None and len(values) ** 2 > 20 * np.ptp(values) and column.is_unique)


def row_names(table: pd.DataFrame, position: int) -> pd.Series:
    """That column as text. Cells that are numbered within each field get its number, as 3_12."""
    names = table.iloc[:, position]
    if pd.api.types.is_float_dtype(names) and _whole_numbers(names) is not None:
        names = names.astype("Int64")
    names = names.astype("str")
    fields = field_column(table)
    if fields is not None and fields.name != names.name and not names.dropna().is_unique:
        return fields.astype("str") + "_" + names
    return names
