"""Scoring each possible number of domains."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from tissuedomains.clustering.ensemble import Batch
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.sampling import spread_sample

SILHOUETTE_SAMPLE = 4000
PRICE = 0.27
AMPLE_SPOTS = 5000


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


def count_merits(batches: Sequence[Batch], counts: Sequence[int], n_spots: int) -> list[float]:
    """The share of the best fit that each count reaches, less a price for its domains.

    Fit stops rising at the true count if the tissue has one. Where it keeps rising, the price
    decides. That is higher for a small section, whose noise is easier to fit.
    """
    best = [
        max(one.qualities[count].max() for one in batches if count in one.qualities)
        for count in counts
    ]
    reached = np.maximum.accumulate(np.maximum(best, 0))
    price = PRICE * np.array(counts) ** 1.5 / min(n_spots, AMPLE_SPOTS) ** 0.4
    return (reached / max(reached[-1], 1e-9) - price).tolist()
