"""Linear discriminants on a spot's own components and on those of its surroundings."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.likeness import Likeness, Rows
from tissuedomains.clustering.mixture import LOWEST_LOG_ODDS
from tissuedomains.core.arrays import Floats, Ints

# Added to the variance of each column, and more for a modality of little weight.
LOCAL_RIDGE, WIDE_RIDGE = 0.002, 0.0035


@dataclass(frozen=True)
class Discriminant:
    slopes: Floats
    offsets: Floats

    def __call__(self, local: Floats, wide: Floats) -> Floats:
        """Spots × classes log-likelihoods, up to a constant for each spot."""
        by_local, by_wide = np.split(self.slopes, 2)
        return local @ by_local + wide @ by_wide + self.offsets


class Learner:
    """Fits discriminants to changing memberships of the same spots."""

    def __init__(self, likeness: Likeness, rows: Rows | Ints, *, uses_local: bool = True) -> None:
        own, weights = likeness.evidence, likeness.column_weights.clip(1e-4)
        self._points = np.hstack([own.local[rows] * uses_local, own.wide[rows]])
        ridge = np.concatenate([LOCAL_RIDGE / weights, WIDE_RIDGE / weights])
        self._moment = self._points.T @ self._points / len(self._points) + np.diag(ridge)

    def fit(self, memberships: Floats) -> Discriminant:
        sizes = memberships.sum(axis=0) + 1e-6
        means = (memberships.T @ self._points / sizes[:, None]).astype(float)
        within = self._moment - means.T * sizes @ means / len(self._points)
        slopes = np.linalg.solve(within, means.T)
        offsets = -np.vecdot(slopes.T, means) / 2
        return Discriminant(slopes.astype(np.float32), offsets.astype(np.float32))


def softmax(odds: Floats) -> Floats:
    """Of each row. NumPy reduces short rows slowly, so it works on the transpose."""
    turned = np.ascontiguousarray(odds.T)
    turned -= turned.max(axis=0)
    np.exp(np.maximum(turned, LOWEST_LOG_ODDS, out=turned), out=turned)
    turned /= turned.sum(axis=0)
    return np.ascontiguousarray(turned.T)
