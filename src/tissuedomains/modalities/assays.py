"""Splitting an AnnData's matrix into assays, and the preprocessing of each."""

from itertools import chain
from typing import Protocol

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Arrays, Floats, Ints, Matrix, Sparse
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.modalities import chromatin, metabolite, precomputed, protein, rna
from tissuedomains.modalities.counts import Stored, find_counts, stored_matrices
from tissuedomains.modalities.modality import Measurement, measurement_of
from tissuedomains.readers.columns import are_facts
from tissuedomains.readers.controls import (
    LARGEST_PROTEIN_PANEL,
    TYPE_COLUMNS,
    are_no_targets,
    is_control,
)
from tissuedomains.readers.features import feature_names
from tissuedomains.readers.tables import find_column


class Assay(Protocol):
    """An assay's module. `merit` ranks the features, for an assay that keeps only some."""

    def fit(
        self, values: Sparse, names: pd.Index, merit: Floats, settings: Settings, /
    ) -> Arrays: ...

    def transform(self, values: Sparse, fitted: Arrays, settings: Settings, /) -> Matrix: ...


ASSAYS: dict[str, Assay] = {
    "rna": rna,
    "protein": protein,
    "chromatin": chromatin,
    "metabolite": metabolite,
    "precomputed": precomputed,
}
OTHER_NAMES = {
    "rna": ("gene", "genes", "gex", "gene expression"),
    "protein": (
        "proteins",
        "adt",
        "antibody",
        "antibodies",
        "antibody capture",
        "protein expression",
    ),
    "chromatin": ("atac", "peak", "peaks", "chromatin accessibility"),
    "metabolite": ("metabolites", "msi", "maldi"),
}
NAME_PATTERNS = {
    "chromatin": r"(?i)[\w.]+[:_-]\d{3,}[_-]\d{3,}",
    "metabolite": r"(?i)(?:m/?z[ _.-]?|X)?\d{2,4}\.\d{2,}",
}


def assay_named(name: str) -> str | None:
    name = name.strip().lower()
    known = (assay for assay in ASSAYS if name == assay or name in OTHER_NAMES.get(assay, ()))
    return next(known, None)


def assay_by_feature_names(names: pd.Index) -> str | None:
    matching = (a for a, pattern in NAME_PATTERNS.items() if names.str.fullmatch(pattern).all())
    return next(matching, None) if len(names) else None


def measurements_in(adata: AnnData, assay: str, progress: Progress) -> dict[str, Measurement]:
    """The assays that have any counts. `assay` is what the whole matrix holds, or `auto`."""
    aside = [name for name in adata.uns.get(keys.SET_ASIDE, []) if name in adata.obs]
    if assay == "precomputed" and aside and not adata.n_vars:
        adata, aside = AnnData(adata.obs[aside].astype(np.float32)), []
    places = stored_matrices(adata)
    if assay != "precomputed":
        places = (_without_facts(one, progress) for one in places)
    if aside:
        progress.note(f"The columns {examples(aside, 8)} describe the spots, and were not fitted.")
    if not adata.n_vars or (first := next(places, None)) is None:
        return {}
    values, features, found = first.values, first.features, None
    whole = assay if assay != "auto" else assay_by_feature_names(features.index.astype(str))
    if whole is None and _is_protein_panel(adata, first):
        first = first.without(are_no_targets(features.index))
        whole, values, features = "protein", first.values, first.features
        found = None if first.is_signed else (values, features)
    elif whole not in ("metabolite", "precomputed"):
        found = find_counts(chain([first], places), progress)
        values, features = found or (values, features)
    if whole != "precomputed" and found is None and first.is_signed:
        raise InputError(
            "The matrix has negative values, so it is scaled and holds no counts. Put raw counts "
            "in X or layers['counts'], or use it as it is with --assay precomputed."
        )
    assays = _assay_of_each_feature(features, whole or "rna", stated=assay != "auto")
    names = feature_names(features)
    assays = assays.mask(is_control(features.set_axis(names)) & (whole != "precomputed"))
    found_assays = {
        name: _measurement(name, values, names, np.flatnonzero(assays == name))
        for name in ASSAYS
        if (assays == name).any()
    }
    return {name: one for name, one in found_assays.items() if one.values.nnz}


def _without_facts(matrix: Stored, progress: Progress) -> Stored:
    """A table that was read whole into X brings its `area` and `nCount_RNA` along."""
    facts = are_facts(matrix.features.index)
    if not facts.any() or facts.mean() > 0.5:
        return matrix
    names = examples(matrix.features.index[facts], 8)
    progress.note(f"The features {names} describe the spots, and were not fitted.")
    return matrix.without(facts)


def _is_protein_panel(adata: AnnData, matrix: Stored) -> bool:
    """As CosMx marks one, or by its controls among mean stains."""
    if (kinds := find_column(adata.obs, ["assay_type"])) is not None:
        return str(kinds.iloc[0]).lower() == "protein"
    names = matrix.features.index
    is_bare = find_column(matrix.features, TYPE_COLUMNS) is None and not any(adata.layers)
    is_small = len(names) <= LARGEST_PROTEIN_PANEL
    return is_bare and is_small and not matrix.is_raw and bool(are_no_targets(names).any())


def _assay_of_each_feature(features: pd.DataFrame, usual: str, *, stated: bool) -> pd.Series:
    types = find_column(features, TYPE_COLUMNS)
    if types is None:
        return pd.Series(usual, features.index)
    types = types.astype(str)
    assays = types.map({kind: assay_named(kind) or usual for kind in types.unique()})
    if stated:
        # A stated assay picks its rows from a mixed matrix, and otherwise renames them all.
        assays = (
            assays.where(assays == usual)
            if (assays == usual).any()
            else assays.map(lambda _: usual)
        )
    return assays


def _measurement(assay: str, values: Sparse, names: pd.Index, columns: Ints) -> Measurement:
    if len(columns) < values.shape[1]:
        values, names = values[:, columns], names[columns]
    return measurement_of(assay, values, names)
