"""Mass spectrometry intensities: total ion current normalisation, a logarithm, and scaling."""

import numpy as np

from tissuedomains.core.arrays import Matrix
from tissuedomains.core.settings import Settings
from tissuedomains.modalities.modality import Measurement
from tissuedomains.modalities.scaling import to_median_depth, to_unit_variance, with_data
from tissuedomains.spatial.graph import Graph


def features(measurement: Measurement, graph: Graph, settings: Settings) -> Matrix:
    intensities = to_median_depth(measurement.values)
    # Intensities have no natural unit, so the pseudocount is a low one of their own.
    floor = np.quantile(intensities.data, 0.05)
    return to_unit_variance(with_data(intensities, np.log1p(intensities.data / floor)), np.inf)
