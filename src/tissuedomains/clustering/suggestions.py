"""Where a mark would settle the most doubt."""

import numpy as np

from tissuedomains.clustering.likeness import Likeness
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.sampling import even_rows

CANDIDATES = 700
NOISE = 0.3
# A sure label may still be wrong.
LEAST_DOUBT = 0.05


def suggest(likeness: Likeness, scores: Floats, marks: Ints, known: Ints, count: int) -> Ints:
    """The spots that tell most about doubtful tissue, beyond what the `known` ones tell.

    Each is taken as known before the next is chosen, which spreads them.
    """
    free, n_known = np.flatnonzero(marks < 0), len(known)
    free = free[even_rows(len(free), CANDIDATES)]
    doubt = (1 - scores[free].max(axis=1)).clip(0) + LEAST_DOUBT
    prior = likeness(rows := np.concatenate([known, free]), rows)
    prior = (prior / prior.diagonal().mean() + likeness.nearby(scores)(rows, rows)) / 2
    among, across = prior[:n_known, :n_known], prior[:n_known, n_known:]
    told = np.linalg.solve(among + NOISE * np.eye(n_known, dtype=np.float32), across)
    covariance, chosen = prior[n_known:, n_known:] - across.T @ told, list[int]()
    for _ in range(min(count, len(free))):
        variances = covariance.diagonal() + NOISE
        gains = doubt @ np.square(covariance) / variances
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    return free[chosen]
