"""Linking regions to genes: factors, their top genes, and prediction from morphology."""

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis import prediction
from tissuedomains.analysis.factor_links import factor_genes, relative_activity
from tissuedomains.analysis.factors import fit_factors
from tissuedomains.api.labelled import with_counts
from tissuedomains.api.pooling import Pool, required_pools
from tissuedomains.cohort.sections import Sections
from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import own_threads, stream
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.embedding.components import principal_components
from tissuedomains.embedding.scaling import column_moments
from tissuedomains.readers import spots

FACTOR_GENES = 5000
GAMMA_PRIOR = 0.1
PREDICTOR_COMPONENTS = 200
N_VARIABLE = 50


def pooled_counts(adata: Sections, key: str) -> Pool:
    pooled = required_pools(adata, key)[0]
    if any(keys.ResultKeys(key).features not in one.obsm for one in pooled.sections):
        raise InputError(f"There are no regions called {key!r} here. Run td.find_regions first.")
    return pooled


def link_genes(
    adata: Sections,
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
        Each factor's top genes, with their correlation to the factor and, in other tissue than
        they were chosen in, to morphology.
    """
    pooled, progress, names = (
        pooled_counts(adata, key),
        progress or WarningProgress(),
        keys.ResultKeys(key),
    )
    if n_factors < 1:
        raise InputError(f"n_factors must be at least 1, not {n_factors}.")
    with own_threads(), progress.stage("gene factors"):
        abundant = np.sort(np.argsort(-pooled.counts.sum(axis=0))[:FACTOR_GENES])
        counts, rng = pooled.counts[:, abundant], stream(seed, "factors")
        factors = fit_factors(
            counts, min(n_factors, *counts.shape), prior=GAMMA_PRIOR, rng=rng, progress=progress
        )
    for number, (section, rows) in enumerate(zip(pooled.sections, pooled.rows, strict=True)):
        activities = np.full((len(rows), len(factors.profiles)), np.nan, np.float32)
        activities[rows] = factors.activities[pooled.owners == number]
        section.obsm[names.factors] = activities
    relate_factors(pooled, key)


def relate_factors(pooled: Pool, key: str) -> None:
    """Describe the present regions by the stored factors."""
    names = keys.ResultKeys(key)
    for number, (section, rows) in enumerate(zip(pooled.sections, pooled.rows, strict=True)):
        activities, labels = section.obsm[names.factors][rows], section.obs[key][rows]
        expression, morphology = (
            pooled.expression[pooled.owners == number],
            section.obsm[names.embedding][rows],
        )
        section.uns[key]["factor_matrix"] = relative_activity(activities, labels)
        fold = prediction.chequered_fold(*_places_and_window(section, rows, key))
        section.uns[key]["factor_genes"] = factor_genes(
            expression, pooled.genes, activities, labels, morphology, fold
        )


def _places_and_window(section: AnnData, rows: Bools, key: str) -> tuple[Floats, float]:
    """In microns. Spots closer than the window share pixels."""
    record = section.uns[key]
    places = spots.coordinates(section)[rows, :2] * record["microns_per_unit"]
    return places, record["settings"]["window"]


def predict_genes(adata: Sections, *, key: str = "region", seed: int = 0) -> pd.DataFrame:
    """How well ridge regression on morphology predicts each gene in tissue that it has not seen.

    Several sections are left out one at a time. One section is cut into five blocks.

    Returns
    -------
    By gene, the most variable first: Pearson `r_morphology`, and `r_colour` for the colour
    baseline. `attrs` has the validation, and both means over the training spots' 50 most
    variable genes.
    """
    sections = [one for _, one in with_counts(adata, key)]
    pooled, names, rng = (
        pooled_counts(sections, key),
        keys.ResultKeys(key),
        stream(seed, "prediction"),
    )
    expression, is_single = pooled.expression, len(pooled.sections) == 1
    if is_single:
        places, window = _places_and_window(pooled.sections[0], pooled.rows[0], key)
        folds = prediction.spatial_folds(places, window, rng)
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
