"""Gene counts: filtered, normalised for depth, logged, selected and scaled."""

import numpy as np

from tissuedomains.core.arrays import Matrix
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import scale_columns, to_median_depth
from tissuedomains.modalities.modality import Measurement
from tissuedomains.modalities.variable_genes import standardised_variance
from tissuedomains.spatial.autocorrelation import autocorrelation
from tissuedomains.spatial.graph import Graph

SPIKE_INS_AND_MITOCHONDRIAL = ("ERCC-", "MT-")


def features(measurement: Measurement, graph: Graph, settings: Settings) -> Matrix:
    counts = measurement.values
    kept = np.bincount(counts.indices, minlength=counts.shape[1]) >= settings.min_spots
    kept &= ~measurement.names.str.upper().str.startswith(SPIKE_INS_AND_MITOCHONDRIAL)
    if not kept.any():
        raise InputError(
            f"No gene is seen in {settings.min_spots} spots, apart from mitochondrial genes and "
            "spike-ins. Check that this is the full count matrix, or lower --min-spots."
        )
    if not kept.all():
        counts = counts[:, np.flatnonzero(kept)]
    logged = to_median_depth(counts)
    logged.data /= np.float32(settings.pseudocount)
    np.log1p(logged.data, out=logged.data)
    if logged.shape[1] > settings.n_genes:
        is_spatial = settings.gene_selection == "spatial"
        merit = autocorrelation(graph, logged) if is_spatial else standardised_variance(counts)
        logged = logged[:, np.sort(np.argsort(-merit, kind="stable")[: settings.n_genes])]
    return scale_columns(
        logged, power=settings.scaling, clip=settings.clip, above_mean=settings.clip_from == "mean"
    )
