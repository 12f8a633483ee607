"""What users have already computed: cell types, proportions or an embedding."""

from tissuedomains.core.arrays import Matrix
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import dense, standardise
from tissuedomains.modalities.modality import Measurement
from tissuedomains.spatial.graph import Graph

# Columns whose spreads differ more than this are taken to be in different units.
SHARED_UNIT_RANGE = 30.0


def features(measurement: Measurement, graph: Graph, settings: Settings) -> Matrix:
    values = dense(measurement.values)
    standardised = standardise(values)
    spreads = values.std(axis=0) * standardised.any(axis=0)
    if not spreads.any():
        return standardised
    relative = spreads / spreads.max()
    return (
        standardised * relative
        if relative[relative > 0].min() * SHARED_UNIT_RANGE > 1
        else standardised
    )
