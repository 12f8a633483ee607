"""The counts of labelled spots, across sections, on the features that they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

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


@dataclass(frozen=True)
class Pool:
    assay: str
    sections: list[AnnData]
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
    if any(key not in one.obs for one in sections):
        raise InputError(
            f"obs has no column {key!r}. Run td.find_domains or td.find_regions first."
        )
    found = [molecules(one, key) for one in sections]
    shared = [assay for assay in found[0] if all(assay in one for one in found)]
    pooled = (_pool(assay, sections, [one[assay] for one in found], key) for assay in shared)
    return [one for one in pooled if one.counts.nnz]


def required_pools(adata: Sections, key: str) -> list[Pool]:
    if found := pools(adata, key):
        return found
    raise InputError("This needs counts in every section, of features that they share.")


def molecules(adata: AnnData, key: str) -> dict[str, Measurement]:
    assay = adata.uns.get(key, {}).get("settings", {}).get("assay", "auto")
    found = {} if assay == "precomputed" else measurements_in(adata, assay, Progress())
    if (added := adata.obsm.get(ResultKeys(key).protein)) is not None:
        present = added.notna().all(axis=1).to_numpy()
        found["protein"] = Measurement(
            "protein", stored("protein", added[present], added.T).values, added.columns, present
        )
    return found


def _pool(assay: str, sections: list[AnnData], measured: Sequence[Measurement], key: str) -> Pool:
    firsts = [np.flatnonzero(~one.names.duplicated()) for one in measured]
    genes, columns = shared_features(
        [one.names[first] for one, first in zip(measured, firsts, strict=True)]
    )
    rows, parts, labels = [], [], []
    for section, one, first, own in zip(sections, measured, firsts, columns, strict=True):
        rows.append(one.present & section.obs[key].notna().to_numpy())
        values = one.values
        if rows[-1].sum() < values.shape[0]:
            values = values[one.value_rows(np.flatnonzero(rows[-1]))]
        is_whole = np.array_equal(first[own], np.arange(values.shape[1]))
        parts.append(values if is_whole else values[:, first[own]])
        labels.append(section.obs[key][rows[-1]].astype("category").cat.rename_categories(str))
    joined = pd.Series(pd.api.types.union_categoricals(labels))
    counts = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
    return Pool(assay, sections, rows, counts, genes, joined)
