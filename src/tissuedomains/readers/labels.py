"""Small tables about labels: whole labellings, names for domains, and lists."""

from pathlib import Path

import pandas as pd

from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.annotation import LABEL_COLUMNS, label_column
from tissuedomains.readers.features import SYMBOL_COLUMNS
from tissuedomains.readers.identifiers import counts_rows, identifier_columns
from tissuedomains.readers.tables import BARCODE_COLUMNS, find_column, plain, read_table

LIST_HEADERS = (
    *BARCODE_COLUMNS,
    "gene",
    "genes",
    "feature",
    "features",
    *SYMBOL_COLUMNS,
    "name",
    "names",
)


def read_labelling(path: Path) -> pd.DataFrame:
    """The columns barcode and label, and sample, x and y if the file has them."""
    table = read_table(path)
    barcodes = find_column(table, BARCODE_COLUMNS)
    if barcodes is None:
        has_header = table.columns[0] == "" or find_column(table, LABEL_COLUMNS) is not None
        table = table if has_header else read_table(path, header=False)
        barcodes = table.iloc[:, next(iter(identifier_columns(table)), 0) if has_header else 0]
    others = table.drop(columns=[barcodes.name, ""], errors="ignore")
    columns = {"barcode": barcodes, "label": label_column(others, path)}
    columns |= {
        name: column
        for name in ("sample", "x", "y")
        if (column := find_column(others, [name])) is not None
    }
    return pd.DataFrame(columns)


def read_names(path: Path) -> dict[str, str]:
    """A domain's present name to its new one. A row without a new name changes nothing."""
    table = read_table(path)
    old, new = (
        find_column(table, ("domain", "region", "cluster")),
        find_column(table, ("name", "new_name", "label")),
    )
    if old is None or new is None:
        if table.shape[1] != 2 or not str(table.columns[0]).isdecimal():
            raise InputError(
                f"{path} has the columns {examples(table.columns)}. Name them domain and name."
            )
        old, new = (column for _, column in read_table(path, header=False).items())
    old = old.astype(str).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    pairs = pd.DataFrame({"old": old, "new": new.astype(str)}).dropna().drop_duplicates()
    # Our own files put a quote before what a spreadsheet would run as a formula.
    pairs = pairs.replace(r"^'([=+\-@])", r"\1", regex=True)
    if not pairs["old"].is_unique:
        raise InputError(
            f"{path} gives {examples(pairs['old'][pairs['old'].duplicated()])} two names. Keep one."
        )
    return dict(zip(pairs["old"], pairs["new"].astype(str), strict=True))


def read_list(path: Path) -> pd.Index:
    """Barcodes or genes, in a column or a row, with or without a header."""
    table = read_table(path, header=False)
    first = table.iloc[0]
    if len(table) == 1 and plain(first.iloc[0]) not in (*LIST_HEADERS, "x"):
        return pd.Index(first.dropna().astype(str))
    if first.notna().iloc[0] and not first.map(plain).isin([*LIST_HEADERS, "x"]).any():
        is_numbered = table.shape[1] == 2 and counts_rows(table.iloc[:, 0].rename(""))
        return pd.Index(table.iloc[:, int(is_numbered)].dropna().astype(str))
    table = read_table(path)
    if (names := find_column(table, LIST_HEADERS)) is None:
        # R writes a vector as a column x, after row numbers.
        is_vector = table.shape[1] == 2 and counts_rows(table.iloc[:, 0])
        names = table.iloc[:, 1 if is_vector else next(iter(identifier_columns(table)), 0)]
    return pd.Index(names.dropna().astype(str))
