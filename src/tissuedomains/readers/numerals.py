"""Numbers in cells of text, whichever marks they have for decimals and thousands."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples

DECIMAL_MARK = "decimal_mark"
"""In a table's `attrs`: the mark that its file was seen to use, if any."""
SEPARATOR = "separator"
OTHER_MARK = {".": ",", ",": "."}
NUMBER = re.compile("[-+\u2212]?[.,]?\\d[\\d.,' \u2019\u202f]*(?:[eE][-+]?\\d+)?")
CELLS_TO_INSPECT = 200


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def _proves(mark: str) -> re.Pattern[str]:
    """A number in which `mark` cannot stand for thousands, or the other mark must."""
    other = OTHER_MARK[mark]
    return re.compile(
        rf"(?![-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$)[-+]?\d*[{mark}]\d+(?:[eE][-+]?\d+)?"
        rf"|{_grouped(other)}(?:[{other}]\d{{3}}|[{mark}]\d+)"
    )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells show to be the decimal one. `1.350` shows nothing."""
    marked = [cell.strip() for cell in cells if "." in cell or "," in cell]
    found = [mark for mark in OTHER_MARK if any(map(_proves(mark).fullmatch, marked))]
    return found[0] if len(found) == 1 else None


def as_numbers(column: pd.Series, source: object) -> pd.Series:
    """Parse a column. Cells that are no number become NaN."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    cells = column.astype("str")
    if _has_decimal_points(column) or not cells.str.contains(".", regex=False).any():
        with suppress(ValueError):
            return cells.astype("float64[pyarrow]").astype(float)
    # The French and the Swiss group thousands with a space and an apostrophe.
    cells = cells.str.replace("\\b[ '\u2019\u202f](\\d{3})\\b", r"\1", regex=True)
    cells = cells.str.replace("\u2212", "-")
    mark = decimal_mark(cells.dropna().unique()[:10_000]) or _likely_mark(cells, column, source)
    thousands = OTHER_MARK[mark]
    is_grouped = cells.str.fullmatch(rf"{_grouped(thousands)}(?:[{mark}]\d+)?")
    cells = cells.mask(is_grouped, cells.str.replace(thousands, "")).str.replace(",", ".")
    return pd.to_numeric(cells, errors="coerce").astype(float)


def _has_decimal_points(column: pd.Series) -> bool:
    mark = column.attrs.get(DECIMAL_MARK)
    return mark == "." or (mark is None and column.attrs.get(SEPARATOR, ",") == ",")


def _likely_mark(cells: pd.Series, column: pd.Series, source: object) -> str:
    """For a column whose own cells prove nothing."""
    known, has_semicolons = column.attrs.get(DECIMAL_MARK), column.attrs.get(SEPARATOR) == ";"
    unclear = cells[cells.str.fullmatch(_grouped(","))]
    if known and not (known == "." and has_semicolons and len(unclear)):
        return str(known)
    if len(unclear) and has_semicolons and not known:
        return ","
    if not (len(unclear) or _has_decimal_points(column)) and _may_group_with_dots(cells):
        unclear = cells[cells.str.fullmatch(_grouped("."))]
    if len(unclear):
        raise InputError(
            f"In {source}, the mark in {examples(unclear)} could stand for decimals or thousands. "
            "Save the numbers with decimal points and without thousands separators."
        )
    return "."


def _may_group_with_dots(cells: pd.Series) -> bool:
    """Whoever pads to three decimals pads whole numbers too, and whoever does not pads none."""
    dotted = cells[cells.str.fullmatch(_grouped("."))]
    whole = cells[cells.str.fullmatch(r"[-+]?[1-9]\d*")]
    is_odd = dotted.str.endswith("0").any() or dotted.nunique() > 3 or (whole.str.len() > 2).any()
    return len(whole) > 0 and bool(is_odd)


def numbers(column: pd.Series, source: object) -> pd.Series:
    """Parse a column in which every filled cell must be a number."""
    parsed = as_numbers(column, source)
    if (wrong := parsed.isna() & column.notna()).any():
        raise InputError(
            f"Column {column.name!r} of {source} should hold numbers, but has "
            f"{examples(column[wrong])}. Correct those cells."
        )
    return parsed


def share_of_numbers(column: pd.Series) -> float:
    """Roughly how many of the filled cells look like numbers. 0 if none is filled."""
    if pd.api.types.is_numeric_dtype(column):
        return float(column.notna().any() and not pd.api.types.is_bool_dtype(column))
    cells = column.iloc[:: len(column) // CELLS_TO_INSPECT + 1].dropna()
    cells = (cells if len(cells) else column.dropna()).astype("str")
    return float(cells.str.fullmatch(NUMBER.pattern).mean()) if len(cells) else 0.0


def numeric_matrix(table: pd.DataFrame, source: object) -> Floats:
    matrix = np.empty(table.shape, np.float32, order="F")
    is_number = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes], bool)
    matrix[:, is_number] = table.loc[:, is_number].to_numpy(np.float32, na_value=np.nan)
    for position in np.flatnonzero(~is_number):
        matrix[:, position] = numbers(table.iloc[:, position], source)
    return matrix
