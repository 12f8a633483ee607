"""Antibody counts: the centred log-ratio within each spot, as in CITE-seq."""

import numpy as np

from tissuedomains.core.arrays import Matrix
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import dense, standardise
from tissuedomains.modalities.modality import Measurement
from tissuedomains.spatial.graph import Graph

# With fewer antibodies, the spot's mean is mostly the signal itself.
SMALLEST_PANEL_TO_CENTRE = 5
ISOTYPE_CONTROL = r"isotype|^(?:mouse|rat|rabbit|hamster)[-_ .]?igg"


def features(measurement: Measurement, graph: Graph, settings: Settings) -> Matrix:
    controls = measurement.names.str.contains(ISOTYPE_CONTROL, case=False)
    logged = np.log1p(dense(measurement.values)[:, ~controls | controls.all()])
    if logged.shape[1] >= SMALLEST_PANEL_TO_CENTRE:
        logged -= logged.mean(axis=1, keepdims=True)
    return standardise(logged).clip(-settings.clip, settings.clip)
