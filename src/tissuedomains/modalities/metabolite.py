"""Mass spectrometry intensities: total ion current normalisation, a logarithm, and scaling."""

import numpy as np

from tissuedomains.core.arrays import Matrix
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import scale_columns, to_median_depth, with_data
from tissuedomains.modalities.modality import Measurement
from tissuedomains.spatial.graph import Graph


def features(measurement: Measurement, graph: Graph, settings: Settings) -> Matrix:
    intensities = to_median_depth(measurement.values)
    # Intensities have no natural unit, so the pseudocount is a low one of their own.
    floor = np.quantile(intensities.data, 0.05)
    logged = with_data(intensities, np.log1p(intensities.data / floor))
    return scale_columns(logged, power=1, clip=settings.clip, above_mean=True)
