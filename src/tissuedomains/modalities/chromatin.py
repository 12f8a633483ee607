"""Chromatin peaks: log TF-IDF, whose principal components are the field's LSI."""

import numpy as np

from tissuedomains.core.arrays import Matrix
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import with_data
from tissuedomains.modalities.modality import Measurement
from tissuedomains.spatial.graph import Graph

SCALE = 1e4


def features(measurement: Measurement, graph: Graph, settings: Settings) -> Matrix:
    counts = measurement.values
    entries_per_spot = np.diff(counts.indptr)
    frequencies = counts.data / np.repeat(counts.sum(axis=1), entries_per_spot)
    rarity = counts.shape[0] / np.maximum(counts.sum(axis=0), 1)
    logged = with_data(counts, np.log1p(SCALE * frequencies * rarity[counts.indices]))
    # Most peaks are seen once, so depth survives as the length of a row. LSI usually drops its
    # first component for that reason; unit rows do the job without losing a real one.
    lengths = np.sqrt(logged.power(2).sum(axis=1))
    return with_data(logged, logged.data / np.repeat(lengths, entries_per_spot))
