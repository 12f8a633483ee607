"""The default method, which is our own: Proust's two aims in closed form, then a consensus."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from tissuedomains.clustering.consensus import Consensus, fit_consensus
from tissuedomains.clustering.count import count_merits
from tissuedomains.clustering.ensemble import fit_ensemble
from tissuedomains.clustering.merging import Criterion
from tissuedomains.clustering.partition import Sample
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import stream
from tissuedomains.core.settings import Settings
from tissuedomains.embedding import contrast
from tissuedomains.embedding.components import Projection
from tissuedomains.embedding.contrast import ContrastEncoder
from tissuedomains.methods.steps import Features
from tissuedomains.modalities.weighting import Block, Share, stated_counts
from tissuedomains.spatial.graph import Graph

LEAD_COMPONENTS = 26
# A modality's strongest component may be this strong, in units of noise, even beside a weak lead.
LEAST_CEILING = 6.0
# Folds, tears and uneven staining are the strongest patterns in most H&E, so it gets this share
# of the lead's strength unless it shows distinct levels.
HISTOLOGY_SHARE = 0.03
# A small section's candidates vary more and cost less, so it gets more of them.
SMALL_SAMPLE, MOST_REPEATS = 7000, 3
CLUSTERS_PER_DOMAIN = (1.0, 1.25, 1.5, 2.0)
COUNTING_SIZES = (6, 12, 20)
WITHIN_A_COUNT = Criterion(coherence=2.0, balance=0.35)
# Balance would reward any extra domain.
ACROSS_COUNTS = Criterion(coherence=1.4, balance=0.0)


def project(features: Features, settings: Settings, rng: Generator) -> Projection:
    """Principal components within batches, and for molecules those of small areas too."""
    values, batches = features.values, features.batches
    projection = contrast.subspace(values, settings, rng, batches if np.ptp(batches) else None)
    if features.pooled:
        return contrast.with_pooled_axes(
            projection, features.pooled, stream(settings.seed, "pools")
        )
    is_sought = settings.contrast_weight and not features.n_channels
    if is_sought and contrast.n_smoothed_axes(projection, len(batches)):
        return contrast.with_smoothed_axes(projection, values, features.graph, batches)
    return projection


def encode(scores: Floats, graph: Graph, settings: Settings, is_image: bool) -> ContrastEncoder:
    """Turn them towards what is spatial, and choose how far to smooth each."""
    return contrast.fit_contrast_encoder(scores, graph, settings, keeps_edges=is_image)


def weigh(blocks: Mapping[str, Block], settings: Settings) -> dict[str, Share]:
    """The first modality with spatial structure leads, and caps the strength of the others."""
    spatial = [name for name, one in blocks.items() if one.n_spatial or name in settings.weights]
    lead = next(iter(spatial or blocks))
    counts = {name: min(max(blocks[name].n_spatial, 1), LEAD_COMPONENTS) for name in spatial}
    counts = dict.fromkeys(blocks, 0) | counts | {lead: LEAD_COMPONENTS}
    counts |= stated_counts(blocks, settings)
    shares = {}
    for name, block in blocks.items():
        ceiling = max(blocks[lead].signal, LEAST_CEILING)
        if name != lead and block.is_histology and not block.has_levels():
            ceiling = HISTOLOGY_SHARE * blocks[lead].signal
        weight = settings.weights.get(name, 1.0) * min(ceiling / block.signal, 1)
        shares[name] = Share(min(counts[name], block.embedding.width), math.sqrt(weight))
    return shares


def score_counts(sample: Sample, counts: range, settings: Settings, rng: Generator) -> list[float]:
    """The fit that each count reaches, less a price for its domains."""
    batches = fit_ensemble(
        sample.embedding,
        sample.graph,
        sizes=[min(size, sample.size) for size in COUNTING_SIZES],
        counts=counts,
        criterion=ACROSS_COUNTS,
        n_starts=2,
        rng=rng,
    )
    return count_merits(batches, counts, sample.size)


def cluster(sample: Sample, count: int, settings: Settings, rng: Generator) -> Consensus:
    """Many mixtures, each merged down to the count, and the partition that the best agree on."""
    batches = fit_ensemble(
        sample.embedding,
        sample.graph,
        sizes=[min(math.ceil(count * share), sample.size) for share in CLUSTERS_PER_DOMAIN],
        counts=[count],
        criterion=WITHIN_A_COUNT,
        n_starts=round(settings.n_starts * np.clip(SMALL_SAMPLE / sample.size, 1, MOST_REPEATS)),
        rng=rng,
    )
    return fit_consensus(batches, count, rng)
