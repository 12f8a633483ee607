"""What users have already computed: cell types, proportions or an embedding."""

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Arrays, Floats, Matrix, Sparse
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import dense, fit_standard, standardise

# Columns whose spreads differ more than this are taken to be in different units.
SHARED_UNIT_RANGE = 30.0


def fit(values: Sparse, names: pd.Index, merit: Floats, settings: Settings) -> Arrays:
    fitted = fit_standard(dense(values))
    spreads, varies = fitted["spreads"], np.isfinite(fitted["spreads"])
    if varies.any() and spreads[varies].max() < SHARED_UNIT_RANGE * spreads.min():
        spreads[varies] = spreads[varies].max()
    return fitted


def transform(values: Sparse, fitted: Arrays, settings: Settings) -> Matrix:
    return standardise(dense(values), fitted)
