"""The one reader of tables, as spreadsheets, R and pandas save them."""

import csv
import gzip
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from tissuedomains.core.errors import InputError, examples, reading

SEPARATORS = ("\t", ";", ",", "|", " ")
LINES_TO_INSPECT = 60
CELLS_AT_A_TIME = 10_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
BARCODE_COLUMNS = ("barcode", "barcodes", "spot", "spot_id", "cell", "cell_id", "id")
MISSING = ("", "NA", "N/A", "NaN", "nan", "#N/A", "<NA>")
GROUPED_THOUSANDS = r"-?[1-9]\d{0,2}(,\d{3})+"


def open_file(path: Path, mode: str = "rb", **options: Any) -> IO[Any]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def suffix(path: Path) -> str:
    """The file's kind, whatever its letter case or compression."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table(
    path: Path, *, header: bool = True, text: bool = True, only: Collection[str] = ()
) -> pd.DataFrame:
    """Read a table without its title and empty rows.

    Cells stay text, so that identifiers keep their digits. With `text=False`, only the first two
    columns and those named as barcodes do, which is much faster on a matrix. `only` lists the
    `plain` names of the columns to read beside the first.
    """
    (table,) = table_parts(path, header=header, text=text, only=only, n_cells=None)
    return table


def table_parts(
    path: Path,
    *,
    header: bool = True,
    text: bool = True,
    only: Collection[str] = (),
    n_cells: int | None = CELLS_AT_A_TIME,
) -> Iterator[pd.DataFrame]:
    """The same, in runs of rows."""
    n_rows = 0
    with reading(path, "a table (UTF-8 text, .xlsx or .parquet)"):
        if suffix(path) == ".parquet":
            with open_file(path) as file:
                yield pd.read_parquet(file)
            return
        is_sheet = suffix(path) == ".xlsx"
        for body in (
            _read_sheet(path, header) if is_sheet else _read_text(path, header, text, only, n_cells)
        ):
            if len(table := _tidy(body, header)):
                n_rows += len(table)
                yield table
    if not n_rows:
        raise InputError(f"{path} has no rows of data. Check that it is the right file.")


def _tidy(body: pd.DataFrame, header: bool) -> pd.DataFrame:
    body.columns = [name.strip() for name in body.columns] if header else range(body.shape[1])
    for position in np.flatnonzero([not pd.api.types.is_numeric_dtype(t) for t in body.dtypes]):
        cells = body.iloc[:, position].astype("string[pyarrow]")
        cells = cells.str.replace("\xa0", " ").str.strip()
        body.isetitem(position, cells.mask(cells.isin(MISSING)).to_numpy(object, na_value=np.nan))
    filled = body.notna()
    is_named = np.array([header and bool(name) for name in body.columns])
    body = body.loc[filled.any(axis=1), filled.any(axis=0).to_numpy() | is_named]
    return body.reset_index(drop=True)


def _read_sheet(path: Path, header: bool) -> Iterator[pd.DataFrame]:
    cells = pd.read_excel(path, header=None, dtype=str, keep_default_na=False).fillna("")
    rows = cells.head(LINES_TO_INSPECT).to_numpy().tolist()
    start = _first_row(rows, path)
    yield cells.iloc[start + header :].set_axis(rows[start], axis=1).copy()


def _read_text(
    path: Path, header: bool, text: bool, only: Collection[str], n_cells: int | None
) -> Iterator[pd.DataFrame]:
    with open_file(path, "rt", encoding="utf-8-sig") as file:
        lines = list(islice(file, LINES_TO_INSPECT))
        separator = max(SEPARATORS, key=lambda candidate: _fit(lines, candidate))
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        start = _first_row(rows, path)
        width = max(len(row) for row in rows[start:])
        names = [""] * (width - len(rows[start])) + rows[start]  # R gives row names no header cell.
        named = [i for i, name in enumerate(names) if name.lower() in BARCODE_COLUMNS]
        file.seek(0)
        for body in pd.read_csv(
            file,
            sep=separator,
            header=None,
            names=range(width),
            usecols=[i for i, name in enumerate(names) if not i or plain(name) in only]
            if only
            else None,
            index_col=False,
            skiprows=start + header,
            skipinitialspace=True,
            dtype=str if text else dict.fromkeys([0, 1, *named], str),
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
            iterator=True,
            chunksize=n_cells and n_cells // width + 1,
        ):
            body.columns = [names[position] for position in body.columns]
            body.attrs["decimal_commas"] = separator == ";"
            yield body


def _fit(lines: list[str], separator: str) -> float:
    """How well `separator` cuts the lines into rows of one width."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    lines_that_agree = max(widths.values(), default=0)
    # Labels contain spaces, so a space separates only when nothing else does.
    return lines_that_agree / 4 if separator == " " else lines_that_agree


def _first_row(rows: list[list[str]], path: Path) -> int:
    """Skip empty rows, comments, and titles: rows with only their first cell filled."""
    filled = [[i for i, cell in enumerate(row) if cell.strip()] for row in rows]
    width = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)
    for index, cells in enumerate(filled):
        if not cells or rows[index][0].startswith("# "):
            continue
        usual = width.most_common(1)[0][0]
        if usual == 1 or (cells != [0] and len(rows[index]) >= usual - 1):
            return index
    raise InputError(f"{path} has no rows of data. Check that it is the right file.")


def plain(name: object) -> str:
    """A column's name without the letter case and spacing that programs disagree on."""
    return str(name).strip().lower().replace(" ", "_").replace(".", "_")


def find_column(table: pd.DataFrame, names: Iterable[str]) -> pd.Series | None:
    positions = {plain(name): i for i, name in reversed(list(enumerate(table.columns)))}
    found = [positions[plain(name)] for name in names if plain(name) in positions]
    return table.iloc[:, found[0]] if found else None


def as_numbers(column: pd.Series, source: object) -> pd.Series:
    """Parse a column, with decimal points or commas. Cells that are no number become NaN."""
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    with suppress(ValueError):
        return column.astype("string[pyarrow]").astype("float64[pyarrow]").astype(float)
    cells = column.astype(str)
    with_comma = cells[cells.str.contains(",", regex=False)]
    is_ambiguous = len(with_comma) and with_comma.str.fullmatch(GROUPED_THOUSANDS).all()
    if is_ambiguous and not column.attrs.get("decimal_commas"):
        raise InputError(
            f"In {source}, the comma in {examples(with_comma)} could mark decimals or thousands. "
            "Save the numbers with decimal points and without thousands separators."
        )
    return pd.to_numeric(cells.str.replace(",", ".", regex=False), errors="coerce").astype(float)


def numbers(column: pd.Series, source: object) -> pd.Series:
    """Parse a column in which every filled cell must be a number."""
    parsed = as_numbers(column, source)
    if (wrong := parsed.isna() & column.notna()).any():
        raise InputError(
            f"Column {column.name!r} of {source} should hold numbers, but has "
            f"{examples(column[wrong])}. Correct those cells."
        )
    return parsed
