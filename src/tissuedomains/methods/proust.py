"""Proust (Yao et al. 2025), which `--preset paper` runs.

Its values and its 6-neighbour graph are set in `core/settings.py`, and the patch autoencoder that
describes its image is in `embedding/patch_autoencoder.py`. The vote ends `Classifier.predict`.
"""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from tissuedomains.clustering.count import silhouettes
from tissuedomains.clustering.mixture import Mixtures, best_mixture
from tissuedomains.clustering.partition import Sample
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import thread_map
from tissuedomains.core.progress import current
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import Projection
from tissuedomains.embedding.convolution import ConvolutionEncoder, fit_convolution_encoder
from tissuedomains.methods.steps import Features
from tissuedomains.modalities.weighting import PAPER_LEAD, PAPER_OTHER, Block, Share, stated_counts
from tissuedomains.spatial.graph import Graph


def project(features: Features, settings: Settings, rng: Generator) -> Projection:
    """Train the graph autoencoder, on reconstruction and contrast. It is linear."""
    from tissuedomains.embedding.graph_autoencoder import fit_graph_autoencoder

    loadings = fit_graph_autoencoder(
        features.values,
        features.graph,
        settings,
        n_channels=max(features.n_channels, 1),
        width=settings.channel_width if features.n_channels else settings.gene_width,
        rng=rng,
        progress=current(),
    )
    return Projection(np.zeros(len(loadings), np.float32), loadings)


def encode(scores: Floats, graph: Graph, settings: Settings, is_image: bool) -> ConvolutionEncoder:
    """Its two graph convolutions give the principal components of the reconstruction."""
    return fit_convolution_encoder(scores, graph)


def weigh(blocks: Mapping[str, Block], settings: Settings) -> dict[str, Share]:
    """Take 30 components of the first modality, and 5 of each other.

    A full-covariance mixture ignores a column's scale, so weights move components instead.
    """
    counts = dict.fromkeys(blocks, PAPER_OTHER) | {next(iter(blocks)): PAPER_LEAD}
    counts |= stated_counts(blocks, settings)
    claims = {name: count * settings.weights.get(name, 1.0) for name, count in counts.items()}
    per_claim = sum(counts.values()) / max(sum(claims.values()), 1e-30)
    return {
        name: Share(min(round(claims[name] * per_claim), block.embedding.width))
        for name, block in blocks.items()
    }


def score_counts(sample: Sample, counts: range, settings: Settings, rng: Generator) -> list[float]:
    """The silhouette of each count's mixture."""
    points, tasks = sample.embedding.fine, zip(counts, rng.spawn(len(counts)), strict=True)
    mixtures = thread_map(lambda task: cluster(sample, task[0], settings, task[1]), tasks)
    return silhouettes(points, [one.predict(points)[0].argmax(axis=0) for one in mixtures])


def cluster(sample: Sample, count: int, settings: Settings, rng: Generator) -> Mixtures:
    """The most likely mixture with one shared covariance: mclust's EEE."""
    return best_mixture(sample.embedding.fine, count, n_starts=settings.n_starts, rng=rng)
