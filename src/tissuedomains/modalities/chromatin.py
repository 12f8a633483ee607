"""Chromatin peaks: log TF-IDF, whose principal components are the field's LSI."""

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Arrays, Floats, Matrix, Sparse
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import scale_rows, with_data

SCALE = 1e4


def fit(counts: Sparse, names: pd.Index, merit: Floats, settings: Settings) -> Arrays:
    return {"rarity": counts.shape[0] / np.maximum(counts.sum(axis=0), 1)}


def transform(counts: Sparse, fitted: Arrays, settings: Settings) -> Matrix:
    frequencies = scale_rows(counts, SCALE / np.maximum(counts.sum(axis=1), 1e-20))
    logged = with_data(counts, np.log1p(frequencies.data * fitted["rarity"][counts.indices]))
    # Most peaks are seen once, so depth survives as the length of a row. LSI usually drops its
    # first component for that reason; unit rows do the job without losing a real one.
    return scale_rows(logged, np.maximum(logged.power(2).sum(axis=1), 1e-20) ** -0.5)
