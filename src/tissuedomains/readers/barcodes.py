"""The one rule for matching a table's rows to a section's spots, by barcode."""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Bools, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.columns import SECTION, coordinate_columns, words
from tissuedomains.readers.identifiers import (
    ROWS_TO_PROBE,
    UNNAMED,
    are_row_numbers,
    counts_rows,
    identifier_columns,
    row_names,
)
from tissuedomains.readers.numerals import share_of_numbers
from tissuedomains.readers.tables import read_table


def match_barcodes(wanted: pd.Index, offered: pd.Index, source: object) -> Ints:
    """For each wanted barcode, its position in `offered`, or -1."""
    rows = _positions(_as_text(wanted), _as_text(offered), source)
    if (rows < 0).all():
        raise InputError(
            f"No barcode in {source} matches the section. It has {examples(offered)}, and the "
            f"section has {examples(wanted)}. Check that both are from the same sample."
        )
    return rows


def _as_text(barcodes: pd.Index | pd.Series) -> pd.Index:
    return pd.Index(barcodes).astype("str")


def _positions(wanted: pd.Index, offered: pd.Index, source: object) -> Ints:
    if wanted.equals(offered) and wanted.is_unique:
        return np.arange(len(wanted))
    rows = _exact_positions(wanted, offered, source)
    lost, free = np.flatnonzero(rows < 0), np.ones(len(offered), bool)
    free[rows[rows >= 0]] = False
    if len(lost) and free.any() and (loose := _essence(wanted[lost])).is_unique:
        found = _exact_positions(loose, _essence(offered[free]), source)
        rows[lost[found >= 0]] = np.flatnonzero(free)[found[found >= 0]]
    return rows


def _exact_positions(wanted: pd.Index, offered: pd.Index, source: object) -> Ints:
    if offered.is_unique:
        return offered.get_indexer(wanted)
    relevant = np.flatnonzero(_are_among(offered, wanted))
    if not (offered := offered[relevant]).is_unique:
        raise InputError(
            f"{source} lists {examples(offered[offered.duplicated()].unique())} more than once. "
            "Keep one row for each spot, from this sample only."
        )
    return np.concatenate([relevant, [-1]])[offered.get_indexer(wanted)]


def _are_among(names: pd.Index, others: pd.Index) -> Bools:
    # `isin` on text turns each of the others into a Python object.
    return others.unique().get_indexer(names) >= 0


def _essence(barcodes: pd.Index) -> pd.Index:
    """Without what tools change: letter case, a 10x barcode's `-1`, the dots and the X that R
    writes, a number's leading zeros and `.0`, and the quotes of a spreadsheet or of bytes."""
    return (
        barcodes.str.replace(r"^b'(.*)'$|^'", r"\1", regex=True)
        .str.upper()
        .str.replace(r"^X(\d)", r"\1", regex=True)
        .str.replace(r"^0*(\d+)(?:\.0)?$", r"\1", regex=True)
        .str.replace(r"[.: ]", "-", regex=True)
        .str.replace(r"([ACGT]{4})-1$", r"\1", regex=True)
    )


def count_matches(wanted: pd.Index, offered: pd.Index) -> int:
    return int(_are_among(_essence(_as_text(wanted)), _essence(_as_text(offered))).sum())


def read_by_barcode(
    path: Path, barcodes: pd.Index, *, text: bool = True, sample: str | None = None
) -> pd.DataFrame:
    """The table's other columns, in the order of `barcodes`. Unlisted spots get NaN.

    If the table has a column of samples that names `sample`, only its rows are used.
    """
    known = _essence(_as_text(barcodes)).unique()
    table = _rows_of(sample, read_table(path, text=text))
    key, n_matches = _matching_column(table, known, sample)
    in_header = known.get_indexer(_essence(_as_text(table.columns))) >= 0
    if in_header.sum() > max(2, n_matches, table.shape[1] / 2 - 1):
        table, key = table.set_index(table.columns[0]).T.reset_index(), 0
    elif in_header[key] or _is_like_its_cells(table.iloc[:, key]):
        table = _rows_of(sample, read_table(path, header=False, text=text))
    elif (
        counts_rows(column := table.iloc[:, key]) and not _are_among(known, _as_text(column)).all()
    ):
        raise InputError(
            f"No barcode in {path} matches the section: its rows are only numbered, and the "
            f"section has {examples(barcodes)}. Add those in a column called barcode."
        )
    table = table[table.iloc[:, key].notna()]
    others = [i for i in range(table.shape[1]) if i != key and not _is_index(table, i, key)]
    if table.iloc[:, key].duplicated().any():
        table = table[~table.iloc[:, [key, *others]].duplicated()]
    names = max(_readings(table, key, sample), key=lambda one: _n_known(one, known))
    rows = match_barcodes(barcodes, pd.Index(names), path)
    return table.iloc[:, others].reset_index(drop=True).reindex(rows).set_axis(barcodes)


def _rows_of(sample: str | None, table: pd.DataFrame) -> pd.DataFrame:
    if sample is None:
        return table
    for position, name in enumerate(table.columns):
        # Without a header, the sample stands between the barcode and the label.
        is_between = isinstance(name, int) and 0 < name < table.shape[1] - 1
        if is_between or SECTION.fullmatch(words(name)):
            is_own = table.iloc[:, position].astype("str").str.casefold() == sample.casefold()
            if is_own.any():
                return table.iloc[is_own.to_numpy(), np.arange(table.shape[1]) != position]
    return table


def _readings(table: pd.DataFrame, position: int, sample: str | None) -> list[pd.Series]:
    """A column's barcodes as they stand, with their field, and without the sample's name."""
    own = table.iloc[:, position].astype("str")
    found = [own] if (whole := row_names(table, position)).equals(own) else [own, whole]
    if sample:
        name = re.escape(sample)
        found.append(own.str.replace(rf"^{name}[-_:.]|[-_:.]{name}$", "", regex=True))
    return found


def _n_known(names: pd.Series, known: pd.Index) -> float:
    """Roughly how many of these are barcodes of the section."""
    step = len(names) // ROWS_TO_PROBE + 1 if len(names) < 20 * len(known) else 1
    probe = _essence(_as_text(names.iloc[::step].dropna())).unique()
    return step * float((known.get_indexer(probe) >= 0).sum())


def barcode_column(table: pd.DataFrame, barcodes: pd.Index) -> int:
    """The position of the column that holds these barcodes."""
    return _matching_column(table, _essence(_as_text(barcodes)).unique(), None)[0]


def _matching_column(table: pd.DataFrame, known: pd.Index, sample: str | None) -> tuple[int, float]:
    """The column that matches. Row numbers match numeric IDs by chance, so they come last."""

    def n_known(position: int) -> float:
        return max(_n_known(names, known) for names in _readings(table, position, sample))

    likely = identifier_columns(table)
    numbers = [i for i in likely if are_row_numbers(table.iloc[:, i])]
    found = {i: n_known(i) for i in likely if i not in numbers}
    if not any(found.values()):
        taken = (*likely, *(coordinate_columns(table) or ()))
        for position in (i for i in range(min(table.shape[1], 8)) if i not in taken):
            # So do measurements, unless nearly every one matches.
            is_number = share_of_numbers(table.iloc[:, position]) > 0.5
            if (n := n_known(position)) >= 0.9 * min(len(table), len(known)) or not is_number:
                found[position] = n
    if not any(found.values()):
        found |= {i: n_known(i) for i in numbers}
    return best_match(found) or (0, 0)


def best_match(matches: Mapping[int, float]) -> tuple[int, float] | None:
    """The first column that has about as many matches as any, and how many."""
    most = max(matches.values(), default=0)
    return next(((i, n) for i, n in matches.items() if n >= 0.9 * most), None)


def _is_like_its_cells(column: pd.Series) -> bool:
    """Whether a header is a barcode that the section lacks, so that there is no header."""
    pattern = r"[ACGT]{8,}(-\d+)?|\d+"
    are_alike = all(re.fullmatch(pattern, str(one)) for one in (column.name, column.iloc[0]))
    # pandas calls a column without a name 0.
    return are_alike and column.name != "0"


def _is_index(table: pd.DataFrame, position: int, key: int) -> bool:
    """Whether a column holds row names or numbers, which are no data."""
    name = table.columns[position]
    if name == "" and position < key:
        return True
    is_unnamed = isinstance(name, str) and name and UNNAMED.fullmatch(name)
    if not is_unnamed or position > key or position in (coordinate_columns(table) or ()):
        return False
    return are_row_numbers(table.iloc[:, position]) and table.iloc[:, position].is_unique
