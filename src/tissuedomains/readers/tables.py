"""The one reader of tables, as spreadsheets, R and pandas save them."""

import gzip
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from tissuedomains.core.errors import InputError, reading
from tissuedomains.readers.numerals import DECIMAL_MARK, SEPARATOR, decimal_mark
from tissuedomains.readers.table_shape import Rows, find_header, split_lines

LINES_TO_INSPECT = 60
CELLS_AT_A_TIME = 10_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
BARCODE_COLUMNS = (
    *("barcode", "barcodes", "spot", "spot_id", "cell", "cell_id", "id", "cellid", "cell_ids"),
    *("cell_barcode", "spot_barcode", "cell_name", "spot_name", "entityid", "object_id"),
)
A_TABLE = "a table (text, .xlsx or .parquet)"
MANY_COLUMNS = 20
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
BYTES_TO_INSPECT = 1 << 24
MISSING = ("", "NA", "N/A", "n/a", "NaN", "nan", "#N/A", "<NA>")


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
    with reading(path, A_TABLE):
        if suffix(path) == ".parquet":
            return _read_parquet(path)
        parts = list(_parts(path, header, text, only, None if text else CELLS_AT_A_TIME))
        table = _tidy(pd.concat(parts) if len(parts) > 1 else parts[0], header)
    if not len(table):
        raise _no_rows(path)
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
    if suffix(path) == ".parquet":
        yield read_table(path)
        return
    n_rows = 0
    with reading(path, A_TABLE):
        for body in _parts(path, header, text, only, n_cells):
            if len(table := _tidy(body, header)):
                n_rows += len(table)
                yield table
    if not n_rows:
        raise _no_rows(path)


def _no_rows(path: Path) -> InputError:
    return InputError(f"{path} has no rows of data. Check that it is the right file.")


def _parts(
    path: Path, header: bool, text: bool, only: Collection[str], n_cells: int | None
) -> Iterable[pd.DataFrame]:
    if suffix(path) == ".xlsx":
        return _read_sheet(path, header)
    return _read_text(path, header, text, only, n_cells)


def _tidy(body: pd.DataFrame, header: bool) -> pd.DataFrame:
    body.columns = [name.strip() for name in body.columns] if header else range(body.shape[1])
    for position in np.flatnonzero([kind.kind not in "iufb" for kind in body.dtypes]):
        cells = body.iloc[:, position].astype("string[pyarrow]")
        cells = cells.str.replace("\xa0", " ").str.strip()
        body.isetitem(position, cells.mask(cells.isin(MISSING)).to_numpy(object, na_value=np.nan))
    filled = body.notna().to_numpy()
    rows = filled.any(axis=1)
    columns = filled.any(axis=0) | np.array([header and bool(name) for name in body.columns])
    body = body if rows.all() and columns.all() else body.loc[rows, columns]
    return body.reset_index(drop=True)


def _compact(body: pd.DataFrame) -> pd.DataFrame:
    """Small counts as one block of short integers: a quarter of the memory, and quick to slice."""
    whole = body.columns[body.dtypes == np.int64]
    if len(whole) < MANY_COLUMNS or not len(body):
        return body.copy()
    values = body[whole].to_numpy()
    is_small = (values.min(axis=0) >= 0) & (values.max(axis=0) < 2**15)
    small = pd.DataFrame(
        values.astype(np.int16)[:, is_small], body.index, whole[is_small], copy=False
    )
    return pd.concat([body.drop(columns=small.columns).copy(), small], axis=1)[body.columns]


def _read_parquet(path: Path) -> pd.DataFrame:
    with open_file(path) as file:
        table = pd.read_parquet(file)
    if not isinstance(table.index, pd.RangeIndex):
        table = table.reset_index(
            names=[name or "" for name in table.index.names], allow_duplicates=True
        )
    if not len(table):
        raise _no_rows(path)
    return table.rename(columns=str)


def _starts(rows: Rows, header: bool, path: Path) -> tuple[int, int]:
    if (found := find_header(rows)) is None:
        raise _no_rows(path)
    return found if header else (found[0], found[0])


def _read_sheet(path: Path, header: bool) -> Iterator[pd.DataFrame]:
    """The first sheet that is more than a page of notes."""
    with pd.ExcelFile(path, engine="openpyxl") as book:
        for name in book.sheet_names:
            cells = pd.read_excel(book, name, header=None, dtype=str, na_filter=False).fillna("")
            rows = cells.head(LINES_TO_INSPECT).to_numpy().tolist()
            if cells.shape[1] > 1 or (rows and not any(row[0].count(" ") > 2 for row in rows)):
                break
    start, first = _starts(rows, header, path)
    cells.attrs = {DECIMAL_MARK: decimal_mark(chain.from_iterable(rows[first:])), SEPARATOR: None}
    yield cells.iloc[first:].set_axis(rows[start], axis=1).copy()


def open_text(path: Path) -> IO[str]:
    from charset_normalizer import from_bytes

    with open_file(path) as file:
        match = from_bytes(file.read(BYTES_TO_INSPECT), cp_isolation=ENCODINGS, threshold=1).best()
    if match is None:
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return open_file(path, "rt", encoding=match.encoding)


def _read_text(
    path: Path, header: bool, text: bool, only: Collection[str], n_cells: int | None
) -> Iterator[pd.DataFrame]:
    with open_text(path) as file:
        lines = [line.removeprefix("\ufeff") for line in islice(file, LINES_TO_INSPECT)]
        separator, rows = split_lines(lines)
        start, first = _starts(rows, header, path)
        width = max(len(row) for row in rows[start:])
        names = [""] * (width - len(rows[start])) + rows[start]  # R gives row names no header cell.
        named = [i for i, name in enumerate(names) if plain(name) in BARCODE_COLUMNS]
        mark = decimal_mark(chain.from_iterable(rows[first:]))
        parsed_mark = (None if mark == "," else ".") if separator == "," else mark
        file.seek(0)
        for parsed in pd.read_csv(
            file,
            sep=separator,
            header=None,
            names=range(width),
            usecols=[i for i, name in enumerate(names) if not i or plain(name) in only]
            if only
            else None,
            index_col=False,
            skiprows=first,
            skipinitialspace=True,
            dtype=str if text else dict.fromkeys([0, 1, *named], str),
            # Until the mark is known, a number that has one stays text.
            decimal=parsed_mark or "\x01",
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
            iterator=True,
            # Runs that were parsed with decimal commas could not be joined to runs of text.
            chunksize=None if mark == "," else n_cells and n_cells // width + 1,
        ):
            body = parsed if text else _compact(parsed)
            body.columns = [names[position] for position in body.columns]
            body.attrs = {DECIMAL_MARK: mark, SEPARATOR: separator}
            yield body


def plain(name: object) -> str:
    """A column's name without the letter case and spacing that programs disagree on."""
    return str(name).strip().lower().replace(" ", "_").replace(".", "_")


def find_column(table: pd.DataFrame, names: Iterable[str]) -> pd.Series | None:
    positions = {plain(name): i for i, name in reversed(list(enumerate(table.columns)))}
    found = [positions[plain(name)] for name in names if plain(name) in positions]
    return table.iloc[:, found[0]] if found else None
