"""Antibody counts: the centred log-ratio within each spot, as in CITE-seq."""

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Arrays, Bools, Floats, Matrix, Sparse
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import dense, fit_standard, standardise

# With fewer antibodies, the spot's mean is mostly the signal itself.
SMALLEST_PANEL_TO_CENTRE = 5
ISOTYPE_CONTROL = r"isotype|^(?:mouse|rat|rabbit|hamster)[-_ .]?igg"


def fit(counts: Sparse, names: pd.Index, merit: Floats, settings: Settings) -> Arrays:
    controls = np.asarray(names.str.contains(ISOTYPE_CONTROL, case=False), bool)
    kept = ~controls | controls.all()
    return {"kept": kept, **fit_standard(_log_ratios(counts, kept))}


def transform(counts: Sparse, fitted: Arrays, settings: Settings) -> Matrix:
    ratios = _log_ratios(counts, fitted["kept"])
    return standardise(ratios, fitted).clip(-settings.clip, settings.clip)


def _log_ratios(counts: Sparse, kept: Bools) -> Floats:
    logged = np.log1p(dense(counts)[:, kept])
    if logged.shape[1] >= SMALLEST_PANEL_TO_CENTRE:
        logged -= logged.mean(axis=1, keepdims=True)
    return logged
