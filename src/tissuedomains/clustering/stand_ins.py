"""Estimates of what some results lack: the votes, and the unsmoothed components."""

import numpy as np

from tissuedomains.clustering.kmeans import kmeans_centres
from tissuedomains.core.arrays import Floats, Sparse
from tissuedomains.core.parallel import spans
from tissuedomains.embedding.components import leading_axes
from tissuedomains.embedding.scaling import column_moments, with_data
from tissuedomains.spatial.sampling import spread_sample

CLUSTERS, WIDTH = (3, 4, 5, 6, 8, 10, 12, 16, 20), 32
SAMPLE, SPOTS_PER_CLUSTER, SPOTS_AT_A_TIME = 3000, 8, 65536
VARIANCE_FLOOR = 0.05


def votes_of(embedding: Floats) -> Floats:
    """Their dot products follow how many of several k-means partitions join two spots."""
    sample, rng = embedding[spread_sample(embedding[:, 0], SAMPLE)], np.random.default_rng(0)
    most = max(len(sample) // SPOTS_PER_CLUSTER, 1)
    partitions = [kmeans_centres(sample, min(count, most), rng) for count in CLUSTERS]

    def memberships(points: Floats) -> Floats:
        nearest = [(points @ one.T - np.vecdot(one, one) / 2).argmax(axis=1) for one in partitions]
        pairs = zip(partitions, nearest, strict=True)
        return np.hstack([np.eye(len(one), dtype=np.float32)[own] for one, own in pairs])

    stacked = memberships(sample)
    axes = leading_axes(stacked.T @ stacked, min(WIDTH, stacked.shape[1]))[1]
    parts = spans(len(embedding), SPOTS_AT_A_TIME)
    return np.vstack([memberships(embedding[span]) @ axes for span in parts])


def components_of(expression: Sparse, embedding: Floats) -> Floats:
    """Score each spot's own logged counts on the genes that follow each column of the embedding."""
    means, variances = column_moments(expression)
    weights, level = 1 / (variances + VARIANCE_FLOOR), embedding.mean(axis=0)
    centred = embedding - level
    loadings = expression.T @ centred * weights[:, None]
    scores = expression @ loadings - means @ loadings
    # A spot's share of the loadings would hand it its own smoothed value back.
    own = with_data(expression, np.square(expression.data)) @ weights
    own += np.square(means) @ weights - 2 * (expression @ (means * weights))
    scores -= own[:, None] * centred
    scores -= scores.mean(axis=0)
    shared, sizes = np.vecdot(scores.T, centred.T), np.vecdot(centred.T, centred.T)
    # A column that the counts hardly follow would become mere noise.
    follows = shared > 0.3 * np.sqrt(sizes * np.vecdot(scores.T, scores.T))
    scaled = scores * sizes / np.where(follows, shared, np.inf)
    return (np.where(follows, scaled, centred) + level).astype(np.float32)
