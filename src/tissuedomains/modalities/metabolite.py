"""Mass spectrometry intensities: total ion current normalisation, a logarithm, and scaling."""

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Arrays, Floats, Matrix, Sparse
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import fit_column_scales, scale_columns, scale_rows, with_data


def fit(intensities: Sparse, names: pd.Index, merit: Floats, settings: Settings) -> Arrays:
    # Intensities have no natural unit, so the pseudocount is a low one of their own.
    floor = np.quantile(_shares(intensities).data, [0.05])
    logged = _logged(intensities, floor)
    return {
        "floor": floor,
        **fit_column_scales(logged, power=1, clip=settings.clip, above_mean=True),
    }


def transform(intensities: Sparse, fitted: Arrays, settings: Settings) -> Matrix:
    return scale_columns(_logged(intensities, fitted["floor"]), fitted)


def _shares(intensities: Sparse) -> Sparse:
    return scale_rows(intensities, 1 / np.maximum(intensities.sum(axis=1), 1e-30))


def _logged(intensities: Sparse, floor: Floats) -> Sparse:
    return with_data(intensities, np.log1p(_shares(intensities).data / floor))
