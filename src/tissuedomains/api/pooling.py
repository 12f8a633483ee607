"""The counts of labelled spots, across sections, on the features that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis.totals import Means, Totals, group_means, group_totals
from tissuedomains.api.labelled import labels_of, loaded
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.arrays import Bools, Floats, Ints, Sparse
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.progress import Progress
from tissuedomains.embedding.scaling import scale_rows
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.modalities.counts import stored
from tissuedomains.modalities.modality import Measurement
from tissuedomains.modalities.protein import SMALLEST_PANEL_TO_CENTRE
from tissuedomains.readers.features import shared_features

NO_COUNTS = "This needs counts in every section, of features that they share."


@dataclass(frozen=True)
class Pool:
    assay: str
    sections: list[AnnData]
    """They hold the results, and may lack the counts."""
    rows: list[Bools]
    counts: Sparse
    genes: pd.Index
    labels: pd.Series

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.rows)), [rows.sum() for rows in self.rows])

    @cached_property
    def scales(self) -> Floats:
        """What brings each spot to 10,000 counts. A tiny panel's total is signal, so it stays."""
        if len(self.genes) < SMALLEST_PANEL_TO_CENTRE:
            return np.ones(len(self.labels), np.float32)
        return 1e4 / np.maximum(self.counts.sum(axis=1), 1e-30)

    @cached_property
    def expression(self) -> Sparse:
        """`log1p` of the scaled counts."""
        logged = scale_rows(self.counts, self.scales)
        np.log1p(logged.data, out=logged.data)
        return logged

    def centred(self, name: str) -> Floats:
        """A matrix of `obsm`, less each section's mean."""
        parts = [one.obsm[name][rows] for one, rows in zip(self.sections, self.rows, strict=True)]
        return np.vstack([part - part.mean(axis=0) for part in parts])


def pools(adata: Sections, key: str) -> list[Pool]:
    """One for each molecular assay that every section has."""
    sections = as_list(adata)
    labels = [labels_of(one, key) for one in sections]
    found = [molecules(one, key) for one in loaded(adata, key)]
    shared = [assay for assay in found[0] if all(assay in one for one in found)]
    pooled = (_pool(assay, sections, [one[assay] for one in found], labels) for assay in shared)
    return [one for one in pooled if one.counts.nnz]


def required_pools(adata: Sections, key: str) -> list[Pool]:
    if found := pools(adata, key):
        return found
    raise InputError(NO_COUNTS)


class Summary(Protocol):
    """What is kept of one assay of one section."""

    @property
    def features(self) -> pd.Index: ...


def shared_assays(
    sections: Sequence[Mapping[str, Summary]],
) -> dict[str, tuple[pd.Index, list[Ints]]]:
    """For each assay that every section has: the features' names, and their columns in each."""
    shared = {
        assay: shared_features([one[assay].features for one in sections])
        for assay in sections[0]
        if all(assay in one for one in sections)
    }
    return {assay: found for assay, found in shared.items() if len(found[0])}


@dataclass(frozen=True)
class Expression:
    """One section's logged expression of one assay, summed in named groups of spots."""

    groups: pd.Index
    features: pd.Index
    totals: Totals


def expression_totals(
    found: Sequence[Pool], groups: pd.Series | None = None
) -> dict[str, Expression]:
    """By assay, from one section's pools. `groups` may replace the spots' labels."""
    totals = {}
    for pool in found:
        own = pool.labels.array if groups is None else groups.array[pool.rows[0]]
        summed = group_totals(pool.expression, own.codes, len(own.categories))
        totals[pool.assay] = Expression(own.categories, pool.genes, summed)
    return totals


def expression_means(
    sections: Sequence[Mapping[str, Expression]], groups: pd.Index
) -> dict[str, tuple[pd.Index, Means]]:
    """For each assay that the sections share: its features, and their means in these groups."""
    means = {}
    for assay, (features, columns) in shared_assays(sections).items():
        each = [one[assay] for one in sections]
        totals = [
            one.totals.reindexed(one.groups.get_indexer(groups), own)
            for one, own in zip(each, columns, strict=True)
        ]
        means[assay] = features, group_means(totals)
    return means


def molecules(adata: AnnData, key: str) -> dict[str, Measurement]:
    assay = adata.uns.get(key, {}).get("settings", {}).get("assay", "auto")
    found = {} if assay == "precomputed" else measurements_in(adata, assay, Progress())
    if (added := adata.obsm.get(ResultKeys(key).protein)) is not None:
        present = added.notna().all(axis=1).to_numpy()
        found["protein"] = Measurement(
            "protein", stored("protein", added[present], added.T).values, added.columns, present
        )
    return found


def _pool(
    assay: str,
    sections: list[AnnData],
    measured: Sequence[Measurement],
    labels: Sequence[pd.Series],
) -> Pool:
    firsts = [np.flatnonzero(~one.names.duplicated()) for one in measured]
    genes, columns = shared_features(
        [one.names[first] for one, first in zip(measured, firsts, strict=True)]
    )
    rows, parts, kept = [], [], []
    for column, one, first, own in zip(labels, measured, firsts, columns, strict=True):
        rows.append(one.present & column.notna().to_numpy())
        values = one.values
        if rows[-1].sum() < values.shape[0]:
            values = values[one.value_rows(np.flatnonzero(rows[-1]))]
        is_whole = np.array_equal(first[own], np.arange(values.shape[1]))
        parts.append(values if is_whole else values[:, first[own]])
        kept.append(column.array[rows[-1]])
    joined = pd.Series(pd.api.types.union_categoricals(kept))
    counts = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
    return Pool(assay, sections, rows, counts, genes, joined)
