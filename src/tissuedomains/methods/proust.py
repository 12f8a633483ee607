"""Proust (Yao et al. 2025), which `--preset paper` runs.

Its values and its 6-neighbour graph are set in `core/settings.py`, and the patch autoencoder that
describes its image is in `embedding/patch_autoencoder.py`. The vote ends `Classifier.predict`.
"""

from collections.abc import Mapping

import numpy as np
from numpy.random import Generator

from tissuedomains.clustering.count import silhouettes
from tissuedomains.clustering.hierarchy import likeliest
from tissuedomains.clustering.mixture import Mixtures, best_mixture
from tissuedomains.clustering.partition import Classifier, Sample, completed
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


def find_states(points: Floats, settings: Settings, rng: Generator) -> None:
    """Proust has no such step."""


def classify(
    sample: Sample, counts: range, settings: Settings, rng: Generator
) -> tuple[Classifier, list[float]]:
    """The most likely mixture with one shared covariance (mclust's EEE), and then the vote.

    Of several counts, that with the best silhouette wins.
    """
    points, (counting_rng, fitting_rng), merits = sample.embedding.fine, rng.spawn(2), [0.0]

    def fit(task: tuple[int, Generator]) -> Mixtures:
        return best_mixture(points, task[0], n_starts=settings.n_starts, rng=task[1])

    if len(counts) > 1:
        tried = thread_map(fit, zip(counts, counting_rng.spawn(len(counts)), strict=True))
        merits = silhouettes(points, [one.predict(points)[0].argmax(axis=0) for one in tried])
    count = counts[int(np.argmax(merits))]
    mixture = fit((count, fitting_rng))
    found = likeliest(mixture.predict(points)[0])
    return completed(mixture, found, count, sample, settings.vote), merits
