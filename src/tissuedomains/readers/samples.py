"""Which sample each spot of an AnnData belongs to, and what is known of that sample."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.readers.columns import SAMPLE_COLUMNS, STATED_SAMPLE_COLUMNS
from tissuedomains.readers.sample_guess import (
    AND,
    BARCODE_PARTS,
    barcode_part,
    guess_sample_column,
    joined,
)
from tissuedomains.readers.tables import find_column, plain

NO_COLUMN = "none"


def sample_column(adata: AnnData, sample_key: str | None = None) -> pd.Series | None:
    """The column that tells several samples apart, if there are several.

    Its name, given as `sample_key`, finds it again.
    """
    if sample_key == NO_COLUMN:
        return None
    if not sample_key:
        return guess_sample_column(adata)
    column = _named_column(adata.obs, sample_key)
    return column if column.nunique(dropna=False) > 1 else None


def _named_column(obs: pd.DataFrame, name: str) -> pd.Series:
    if (column := obs[name] if name in obs else find_column(obs, [name])) is not None:
        return column
    if name in BARCODE_PARTS:
        return barcode_part(obs.index, name)
    if AND in name:
        return joined([_named_column(obs, part) for part in name.split(AND)])
    raise InputError(f"obs has no column {name!r}. It has {examples(obs, 12)}.")


def note_union(obs: pd.DataFrame, progress: Progress) -> None:
    """Say which columns of one section are named as if they held several."""
    for column in (find_column(obs, [name]) for name in SAMPLE_COLUMNS):
        if column is not None and 1 < column.nunique() < len(obs):
            progress.note(
                f"The groups of {column.name!r} were taken for parts of one section. "
                f"Give --sample-key {column.name} if each is a section."
            )


def rows_by_sample(
    adata: AnnData, sample_key: str | None, progress: Progress | None = None
) -> dict[str, Ints]:
    """In order of first appearance. Empty if it is one sample. `progress` is told of a guess."""
    if (column := sample_column(adata, sample_key)) is None:
        return {}
    if progress and not sample_key and plain(column.name) not in STATED_SAMPLE_COLUMNS:
        progress.note(
            f"The groups of {column.name!r} were taken for {column.nunique()} sections. "
            "Give --sample-key none if they are one."
        )
    codes, names = pd.factorize(column)
    if (codes < 0).any():
        raise InputError(
            f"obs[{column.name!r}] names no sample for {(codes < 0).sum():,} spots. Fill it in."
        )
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(map(str, names), rows, strict=True))


def subset(adata: AnnData, rows: Ints | None) -> AnnData:
    return adata if rows is None else copied(adata, rows)


@contextmanager
def repeats_allowed() -> Iterator[None]:
    """Barcodes repeat across sections, and gene symbols within one."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        yield


def copied(adata: AnnData, rows: Ints | None = None) -> AnnData:
    with repeats_allowed():
        chosen = adata if rows is None else adata[rows]
        return chosen.to_memory(copy=True) if adata.isbacked else chosen.copy()


def own_name(adata: AnnData) -> str | None:
    """What a single section calls itself, if anything."""
    for name in SAMPLE_COLUMNS:
        if (column := find_column(adata.obs, [name])) is not None and column.nunique() == 1:
            return str(column.dropna().iloc[0])
    entries = adata.uns.get(keys.SPATIAL)
    return str(*entries) if isinstance(entries, Mapping) and len(entries) == 1 else None


def distinct(names: Sequence[str]) -> list[str]:
    """Repeated names get their place in the list."""
    repeats = Counter(names)
    numbered = [
        name if repeats[name] == 1 else f"{name} ({number})"
        for number, name in enumerate(names, start=1)
    ]
    return numbered if len(set(numbered)) == len(numbered) else distinct(numbered)


def facts(obs: pd.DataFrame, columns: Sequence[str]) -> dict[str, str | None]:
    """One sample's value in each of these columns that it has. None if its spots differ."""
    found = {name: find_column(obs, [name]) for name in columns}
    return {
        name: str(column.iloc[0]).strip() if column.nunique(dropna=False) == 1 else None
        for name, column in found.items()
        if column is not None and column.notna().any()
    }
