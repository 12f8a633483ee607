"""Where a mark would settle the most doubt."""

import numpy as np

from tissuedomains.clustering.likeness import Likeness
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.sampling import even_rows

CANDIDATES = 1000
NOISE = 0.3


def suggest(likeness: Likeness, scores: Floats, marks: Ints, known: Ints, count: int) -> Ints:
    """Each suggestion is taken as marked before the next is chosen, which spreads them."""
    free = np.flatnonzero(marks < 0)
    rows = np.concatenate([known, free[even_rows(len(free), CANDIDATES)]])
    doubt = (1 - scores[rows].max(axis=1)).clip(0) + 0.02
    covariance = likeness.nearby(scores)(rows, rows)
    given = np.linalg.solve(
        covariance[: len(known), : len(known)] + NOISE * np.eye(len(known), dtype=np.float32),
        covariance[: len(known), len(known) :],
    )
    covariance = (
        covariance[len(known) :, len(known) :] - covariance[len(known) :, : len(known)] @ given
    )
    rows, doubt, chosen = rows[len(known) :], doubt[len(known) :], []
    for _ in range(min(count, len(rows))):
        gains = doubt * (doubt @ np.square(covariance)) / (covariance.diagonal() + NOISE)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        covariance -= np.outer(
            covariance[best], covariance[best] / (covariance[best, best] + NOISE)
        )
    return rows[chosen]
