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
from tissuedomains.readers.columns import SAMPLE_COLUMNS
from tissuedomains.readers.sample_guess import BARCODE_PARTS, barcode_part, guess_sample_column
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
    obs = adata.obs
    column = obs[sample_key] if sample_key in obs else find_column(obs, [sample_key])
    if column is None and sample_key in BARCODE_PARTS:
        column = barcode_part(obs.index, sample_key)
    if column is None:
        raise InputError(f"obs has no column {sample_key!r}. It has {examples(obs, 12)}.")
    return column if column.nunique(dropna=False) > 1 else None


def rows_by_sample(adata: AnnData, sample_key: str | None) -> dict[str, Ints]:
    """In order of first appearance. Empty if the AnnData is one sample."""
    if (column := sample_column(adata, sample_key)) is None:
        return {}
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


def with_facts(adata: AnnData, known: Mapping[str, str]) -> AnnData:
    """The same data, not a copy, with a column of `obs` for each fact."""
    obs = adata.obs.drop(columns=[name for name in adata.obs if plain(name) in known])
    for name, value in known.items():
        obs[name.replace("/", "_")] = pd.Categorical.from_codes(
            np.zeros(len(obs), np.int8), [value]
        )
    shared = {name: dict(getattr(adata, name)) for name in ("obsm", "varm", "obsp", "varp", "uns")}
    layers = {name: layer for name, layer in adata.layers.items() if name}
    with repeats_allowed():
        return AnnData(adata.X, obs, adata.var, layers=layers, raw=adata.raw, **shared)
