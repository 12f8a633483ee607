"""Scoring each possible number of domains."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from tissuedomains.clustering.consensus import best_candidates, stacked_memberships
from tissuedomains.clustering.ensemble import Batch
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.sampling import spread_sample

SILHOUETTE_SAMPLE = 4000


def silhouettes(points: Floats, labellings: Sequence[Ints]) -> list[float]:
    """The mean silhouette width of each labelling, on a sample of the points."""
    rows = spread_sample(points[:, 0], SILHOUETTE_SAMPLE)
    distances = cdist(points[rows], points[rows]).astype(np.float32)
    return [
        _silhouette(distances, np.unique(labels[rows], return_inverse=True)[1])
        for labels in labellings
    ]


def _silhouette(distances: Floats, labels: Ints) -> float:
    members = one_hot(labels, labels.max() + 1)
    if len(members) < 2:
        return -1.0
    sizes, totals, spots = members.sum(axis=1), members @ distances, np.arange(len(labels))
    own = totals[labels, spots] / np.maximum(sizes[labels] - 1, 1)
    nearest = np.where(members, np.inf, totals / sizes[:, None]).min(axis=0)
    widths = (nearest - own) / np.maximum(np.maximum(own, nearest), 1e-30)
    return float(np.where(sizes[labels] > 1, widths, 0).mean())


def stability(batches: Sequence[Batch], count: int) -> float:
    """The mean adjusted Rand index between the candidates with `count` domains."""
    stacked = stacked_memberships(best_candidates(batches, count))
    n_candidates = len(stacked) // count
    tables = (stacked @ stacked.T).reshape(n_candidates, count, n_candidates, count)
    together = np.square(tables, dtype=float).sum(axis=(1, 3)) / stacked.shape[1] ** 2
    own = np.square(stacked.mean(axis=1, dtype=float)).reshape(n_candidates, count).sum(axis=1)
    chance = np.outer(own, own)
    indices = (together - chance) / np.maximum((own[:, None] + own) / 2 - chance, 1e-9)
    return float(indices[~np.eye(n_candidates, dtype=bool)].mean())


def count_merit(batches: Sequence[Batch], count: int) -> float:
    return stability(batches, count) + 0.2 * np.log(count)
