"""Linking regions to genes: factors, their top genes, and prediction from morphology."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis import prediction
from tissuedomains.analysis.factor_links import factor_genes, relative_activity
from tissuedomains.analysis.factors import fit_factors
from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats, Ints, Sparse
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import serial_blas
from tissuedomains.core.progress import Progress
from tissuedomains.embedding.components import principal_components
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.embedding.scaling import column_moments, log_per_ten_thousand
from tissuedomains.readers import spots
from tissuedomains.spatial.transforms import magnification
from tissuedomains.workflows.encoding import stream

FEWEST_SPOTS_PER_GENE = 3
FACTOR_GENES = 5000
GAMMA_PRIOR = 0.1
PREDICTOR_COMPONENTS = 200
N_VARIABLE = 50


@dataclass(frozen=True)
class Pool:
    """The spots that have both counts and a region, across sections, on the genes they share."""

    sections: list[AnnData]
    rows: list[Bools]
    counts: Sparse
    genes: pd.Index

    @property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.rows)), [rows.sum() for rows in self.rows])

    def centred(self, name: str) -> Floats:
        """A matrix of `obsm`, less each section's mean."""
        parts = [one.obsm[name][rows] for one, rows in zip(self.sections, self.rows, strict=True)]
        return np.vstack([part - part.mean(axis=0) for part in parts])


def pool(adata: AnnData | Sequence[AnnData], key: str) -> Pool | None:
    """None if a section has no counts."""
    sections = [adata] if isinstance(adata, AnnData) else list(adata)
    if any(keys.ResultKeys(key).features not in one.obsm for one in sections):
        raise InputError(f"There are no regions called {key!r} here. Run td.find_regions first.")
    found = [
        next(iter(measurements_in(one, "auto", Progress()).values()), None) for one in sections
    ]
    measured = [one for one in found if one is not None]
    if len(measured) < len(sections):
        return None
    genes = reduce(
        lambda a, b: a.intersection(b, sort=False), (one.names.unique() for one in measured)
    )
    rows, parts = [], []
    for section, one in zip(sections, measured, strict=True):
        rows.append(one.present & section.obs[key].notna().to_numpy())
        first = np.flatnonzero(~one.names.duplicated())
        parts.append(
            one.values[rows[-1][one.present]][:, first[one.names[first].get_indexer(genes)]]
        )
    counts = sparse.vstack(parts, format="csr")
    seen = np.flatnonzero(
        np.bincount(counts.indices, minlength=len(genes)) >= FEWEST_SPOTS_PER_GENE
    )
    return Pool(sections, rows, counts[:, seen], genes[seen]) if len(seen) else None


def pooled_counts(adata: AnnData | Sequence[AnnData], key: str) -> Pool:
    if (found := pool(adata, key)) is None:
        raise InputError("Linking regions to genes needs counts in every section, of shared genes.")
    return found


def link_genes(
    adata: AnnData | Sequence[AnnData],
    n_factors: int = 25,
    *,
    key: str = "region",
    seed: int = 0,
    progress: Progress | None = None,
) -> None:
    """Fit gene factors that the sections share, and relate them to the regions under `key`.

    Writes
    ------
    obsm["region_factors"]
        Each factor's share of each spot's counts.
    uns["region"]["factor_matrix"]
        Regions × factors: (mean inside − mean outside) / (mean inside + mean outside).
    uns["region"]["factor_genes"]
        Each factor's top genes, with their correlation to the factor and to morphology.
    """
    pooled, progress, names = (
        pooled_counts(adata, key),
        progress or Progress(),
        keys.ResultKeys(key),
    )
    if n_factors < 1:
        raise InputError(f"n_factors must be at least 1, not {n_factors}.")
    with serial_blas(), progress.stage("gene factors"):
        abundant = np.sort(np.argsort(-pooled.counts.sum(axis=0))[:FACTOR_GENES])
        counts, rng = pooled.counts[:, abundant], stream(seed, "factors")
        factors = fit_factors(
            counts, min(n_factors, *counts.shape), prior=GAMMA_PRIOR, rng=rng, progress=progress
        )
        expression = log_per_ten_thousand(pooled.counts)
        for number, (section, rows) in enumerate(zip(pooled.sections, pooled.rows, strict=True)):
            own = pooled.owners == number
            activities, labels = factors.activities[own], section.obs[key][rows]
            matrix = relative_activity(activities, labels)
            morphology = section.obsm[names.embedding][rows]
            section.obsm[names.factors] = np.full(
                (len(rows), activities.shape[1]), np.nan, np.float32
            )
            section.obsm[names.factors][rows] = activities
            section.uns[key]["factor_matrix"] = matrix
            section.uns[key]["factor_genes"] = factor_genes(
                expression[own], pooled.genes, activities, labels, morphology
            )


def predict_genes(
    adata: AnnData | Sequence[AnnData], *, key: str = "region", seed: int = 0
) -> pd.DataFrame:
    """How well ridge regression on morphology predicts each gene in tissue that it has not seen.

    Several sections are left out one at a time. One section is cut into five blocks.

    Returns
    -------
    By gene, the most variable first: Pearson `r_morphology`, and `r_colour` for the colour
    baseline. `attrs` has the validation, and both means over the training spots' 50 most
    variable genes.
    """
    pooled, names, rng = pooled_counts(adata, key), keys.ResultKeys(key), stream(seed, "prediction")
    expression, is_single = log_per_ten_thousand(pooled.counts), len(pooled.sections) == 1
    if is_single:
        section, record = pooled.sections[0], pooled.sections[0].uns[key]
        unit = record["image"]["microns_per_pixel"] * magnification(record["image"]["matrix"])
        places = spots.coordinates(section)[pooled.rows[0], :2] * unit
        folds = prediction.spatial_folds(places, record["settings"]["window"], rng)
    else:
        folds = prediction.section_folds(pooled.owners)
    if len(folds) < 2:
        raise InputError("The section is too small to cut into blocks that share no pixels.")
    variable = [
        np.argsort(-column_moments(expression[train])[1])[:N_VARIABLE] for train, _ in folds
    ]
    table = pd.DataFrame({"variance": column_moments(expression)[1]}, pooled.genes.rename("gene"))
    means = {}
    for name, matrix in (("r_morphology", names.features), ("r_colour", names.colour)):
        features = pooled.centred(matrix)
        features = principal_components(features, PREDICTOR_COMPONENTS, rng).transform(features)
        correlations = prediction.held_out_correlations(features, expression, folds, variable)
        table[name] = correlations.mean(axis=0)
        means[name] = float(
            np.mean(
                [fold[genes].mean() for fold, genes in zip(correlations, variable, strict=True)]
            )
        )
    table = table.sort_values("variance", ascending=False)
    table.attrs = {
        "validation": "spatial blocks" if is_single else "leave one section out",
        **means,
    }
    return table
