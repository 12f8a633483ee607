"""Named lists of genes: the markers of domains, and signatures."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.core.progress import Progress
from tissuedomains.readers.features import find_features
from tissuedomains.readers.tables import find_column, open_text, plain, read_table, suffix

type GeneSets = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Iterable[str]]

NAME_COLUMNS = ("domain", "name", "signature", "gene_set", "set", "gs_name", "term", "source")
OTHER_NAME_COLUMNS = ("cell_type", "celltype", "region", "layer", "cluster", "group", "label")
GENE_COLUMNS = ("gene", "genes", "gene_symbol", "symbol", "gene_name", "marker", "markers")
OTHER_GENE_COLUMNS = ("feature", "target", "names")
BETWEEN_GENES = r"\s*[,;]\s*"


def read_gene_sets(source: GeneSets) -> dict[str, list[str]]:
    """Each set's genes, in the order given. Names that differ only in letter case are one set."""
    if isinstance(source, Mapping):
        pairs, origin = pd.Series(dict(source), dtype=object).map(_listed), "The mapping"
    elif isinstance(source, pd.DataFrame):
        pairs, origin = _from_table(source, "The table"), "The table"
    else:
        path, origin = Path(source), str(source)
        pairs = _from_gmt(path) if suffix(path) == ".gmt" else _from_table(read_table(path), origin)
    genes = pairs.explode().dropna().astype(str).str.split(BETWEEN_GENES).explode().str.strip()
    genes = genes[genes != ""]
    if genes.empty:
        raise InputError(
            f"{origin} lists no genes. Give the columns name and gene, a row for each."
        )
    names = genes.index.astype(str).str.strip().to_series()
    names = names.groupby(names.str.casefold().array).transform("first")
    return {name: list(own.unique()) for name, own in genes.groupby(names.array, sort=False)}


def _listed(genes: Iterable[str]) -> list[str]:
    return [genes] if isinstance(genes, str) else list(genes)


def _from_gmt(path: Path) -> pd.Series:
    """A line is a name, a description and the genes, with tabs between them."""
    with reading(path, "GMT"), open_text(path) as file:
        rows = [line.lstrip("\ufeff").rstrip("\r\n").split("\t") for line in file if line.strip()]
    return pd.Series([row[2:] for row in rows], [row[0] for row in rows], object)


def _from_table(table: pd.DataFrame, origin: str) -> pd.Series:
    genes = find_column(table, GENE_COLUMNS + OTHER_GENE_COLUMNS)
    if genes is not None:
        others = table.loc[:, [plain(name) not in ("", plain(genes.name)) for name in table]]
        names = find_column(others, NAME_COLUMNS + OTHER_NAME_COLUMNS)
        if names is None and others.shape[1] == 1:
            names = others.iloc[:, 0]
        if names is not None:
            # A spreadsheet's merged cells leave the name in the first row of each set alone.
            names = names.astype(object).ffill()
            return genes.set_axis(names)[names.notna().to_numpy()]
    raise InputError(
        f"{origin} has the columns {examples(table.columns, 6)}. Expected name (or domain) and "
        "gene, with a row for each gene, or a .gmt file."
    )


def membership(
    sets: Mapping[str, list[str]], features: pd.Index, progress: Progress
) -> pd.DataFrame:
    """Features × sets: whether the set lists the feature. Sets with none are left out."""
    listed = pd.Series(dict(sets), dtype=object).explode()
    rows, columns = find_features(listed, features), pd.Index(list(sets))
    if not (is_found := rows >= 0).any():
        raise InputError(
            f"None of the listed genes, such as {examples(listed)}, was measured. The counts have "
            f"{examples(features)}. Use the same kind of name."
        )
    members = np.zeros((len(features), len(columns)), bool)
    members[rows[is_found], columns.get_indexer(listed.index[is_found])] = True
    if len(missing := listed[~is_found].unique()):
        progress.note(
            f"Not measured: {len(missing):,} of the listed genes ({examples(missing, 8)})."
        )
    if len(empty := columns[~members.any(axis=0)]):
        progress.note(f"Left out, with no measured gene: {examples(empty, 8)}.")
    return pd.DataFrame(members, features, columns).drop(columns=empty)
