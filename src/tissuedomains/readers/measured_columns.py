"""Which columns of a table of spots are measurements, and which describe the spots."""

import re

import numpy as np
import pandas as pd
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.parallel import spans
from tissuedomains.readers.columns import REMARKS, are_facts, coordinate_columns, words
from tissuedomains.readers.numerals import numbers, numeric_matrix, share_of_numbers
from tissuedomains.readers.tables import CELLS_AT_A_TIME
from tissuedomains.readers.tenx import STAINS, unique_names

ROWS_TO_INSPECT = 500
FEWEST_COUNTS = 8
FEWEST_GENES = 30
# Such as `tumour_grade`. Antibodies are named so, but genes are not.
PHRASE = r"[A-Za-z][a-z]{2,}(?:[_ ][a-z]{2,})+"
# QuPath and inForm give several statistics of each stain in several parts of a cell, best first.
STATISTICS = (
    "mean",
    "median",
    "intensity",
    "sum",
    "total",
    "max",
    "min",
    "range",
    "variance",
    r"std\.? ?dev\.?",
)
PARTS = ("(?:entire |whole[ _])?cell", "nucleus", "cytoplasm", "membrane")


def holds_numbers(table: pd.DataFrame) -> Bools:
    found = np.array([dtype.kind in "iuf" for dtype in table.dtypes], bool)
    for position in np.flatnonzero(~found):
        found[position] = share_of_numbers(table.iloc[:, position]) > 0.5
    return found


def without_asides(table: pd.DataFrame) -> pd.DataFrame:
    """Without the coordinates, remarks and empty columns that a table has beside its data."""
    is_aside = np.array([bool(REMARKS.fullmatch(words(name))) for name in table.columns], bool)
    is_aside[list(coordinate_columns(table) or ())] = True
    is_aside |= ~table.notna().to_numpy().any(axis=0)
    return table if is_aside.all() else table.loc[:, ~is_aside]


def measured_columns(
    table: pd.DataFrame, source: object
) -> tuple[Bools, sparse.csr_matrix, pd.DataFrame]:
    """Which columns are measured, their values, and their `var`."""
    is_number = holds_numbers(table)
    columns = np.flatnonzero(is_number)
    columns = columns[~_are_named_as_facts(table.columns[columns])]
    probe = table.iloc[:: len(table) // ROWS_TO_INSPECT + 1, columns]
    # A column of remarks is mostly empty, even if someone wrote a number in it.
    if (is_filled := probe.notna().to_numpy().mean(axis=0) > 0.5).sum() > len(columns) / 2:
        columns, probe = columns[is_filled], probe.loc[:, is_filled]
    if stains := _one_for_each_stain(table.columns[columns]):
        columns = columns[list(stains.values())]
        about = {keys.FEATURE_TYPES: STAINS, keys.IS_INTENSITY: True}
        features = pd.DataFrame(about, unique_names(stains))
    else:
        columns = columns[~_are_no_counts(numeric_matrix(probe, source), probe.columns)]
        features = pd.DataFrame(index=unique_names(table.columns[columns]))
    is_measured = np.isin(np.arange(table.shape[1]), columns)
    return is_measured, _sparse(table.iloc[:, columns], source), features


def _sparse(table: pd.DataFrame, source: object) -> sparse.csr_matrix:
    """A run of rows at a time, since the whole as floats may not fit in memory."""
    for position in np.flatnonzero([dtype.kind not in "iuf" for dtype in table.dtypes]):
        table.isetitem(position, numbers(table.iloc[:, position], source))
    size = CELLS_AT_A_TIME // max(table.shape[1], 1) + 1
    parts = [
        sparse.csr_matrix(numeric_matrix(table.iloc[rows], source))
        for rows in spans(len(table), size)
    ]
    return sparse.vstack(parts, "csr")


def _are_named_as_facts(names: pd.Index) -> Bools:
    """A fly has genes called y, z, row and col, but a table with x has no gene y."""
    facts, lower = are_facts(names), names.astype("str").str.lower()
    for together in (["x", "y"], ["row", "col"], ["row", "column"]):
        if all((lower == name).any() for name in together):
            facts |= lower.isin(together)
    return facts | (lower == "z") | lower.isin(["id", "cell", "spot"])


def _are_no_counts(values: Floats, names: pd.Index) -> Bools:
    """Among whole counts, the few columns that cannot be counts, and those that sum the rest."""
    values = np.nan_to_num(values)
    odd = ((values % 1 != 0).mean(axis=0) > 0.5) | ((values < 0).mean(axis=0) > 0.05)
    counts = values[:, ~odd]
    if (counts % 1).any() or counts.any(axis=0).sum() < max(FEWEST_COUNTS, 3 * odd.sum()):
        return np.zeros(len(odd), bool)
    if len(values) > 20:
        totals = counts.sum(axis=1, keepdims=True, dtype=float)
        odd |= (2 * values == totals).all(axis=0)
        if counts.shape[1] >= FEWEST_GENES and (counts == 0).mean() > 0.3:
            odd[~odd] = _are_no_genes(values[:, ~odd], names[~odd])
    return odd


def _are_no_genes(counts: Floats, names: pd.Index) -> Bools:
    """Among sparse counts, columns that are never zero and behave as no gene does."""
    ordered = np.sort(counts, axis=0)
    steps = np.diff(ordered, axis=0) > 0
    counts_the_rest = (counts == (counts > 0).sum(axis=1, keepdims=True) - 1).all(axis=0)
    outweighs_the_rest = (2 * counts > counts.sum(axis=1, keepdims=True)).mean(axis=0) > 0.8
    odd = (ordered[0] > 0) & (~steps.any(axis=0) | counts_the_rest | outweighs_the_rest)
    is_phrase = np.array(names.astype("str").str.fullmatch(PHRASE), bool)
    odd |= is_phrase & (is_phrase.mean() < 0.1)
    return odd | (steps.all(axis=0) & (len(counts) > 100))


def _one_for_each_stain(names: pd.Index) -> dict[str, int]:
    """Each stain's best column, if the table gives statistics of stains. Otherwise empty."""
    ranked = []
    for position in np.flatnonzero(names.astype("str").str.contains("(?i)" + "|".join(PARTS))):
        statistic, rest = _without(STATISTICS, names[position])
        part, rest = _without(PARTS, rest)
        if statistic is not None and part is not None and (stain := rest.strip(" :_.")):
            ranked.append((statistic, part, int(position), stain))
    if len(ranked) <= len(names) / 2:
        return {}
    best = {stain: position for *_, position, stain in sorted(ranked, reverse=True)}
    return dict(sorted(best.items(), key=lambda item: item[1]))


def _without(choices: tuple[str, ...], name: str) -> tuple[int | None, str]:
    """Which of these words is in the name, and the name without it."""
    for rank, word in enumerate(choices):
        rest, n_found = re.subn(rf"(?i)(?<![a-z]){word}(?![a-z])( \(.*\)$)?", "", name, count=1)
        if n_found:
            return rank, rest
    return None, name
