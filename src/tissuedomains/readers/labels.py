"""Small tables about labels: whole labellings, names for domains, and lists."""

from pathlib import Path

import pandas as pd

from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.annotation import label_column
from tissuedomains.readers.tables import BARCODE_COLUMNS, find_column, plain, read_table

LIST_HEADERS = (*BARCODE_COLUMNS, "gene", "genes", "feature", "name", "symbol", "x")


def read_labelling(path: Path) -> pd.DataFrame:
    """The columns barcode and label, and sample, x and y if the file has them."""
    table = read_table(path)
    barcodes = find_column(table, BARCODE_COLUMNS)
    if barcodes is None:
        table = table if table.columns[0] == "" else read_table(path, header=False)
        barcodes = table.iloc[:, 0]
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
    pairs = pd.DataFrame({"old": old.astype(str), "new": new}).dropna().drop_duplicates()
    if not pairs["old"].is_unique:
        raise InputError(
            f"{path} gives {examples(pairs['old'][pairs['old'].duplicated()])} two names. Keep one."
        )
    return dict(zip(pairs["old"], pairs["new"].astype(str), strict=True))


def read_list(path: Path) -> pd.Index:
    """The first column that is not row numbers, with or without a header."""
    table = read_table(path, header=False)
    names = (
        table.iloc[:, int(table.shape[1] > 1 and pd.isna(table.iloc[0, 0]))].dropna().astype(str)
    )
    return pd.Index(names[1:] if plain(names.iloc[0]) in LIST_HEADERS else names)
