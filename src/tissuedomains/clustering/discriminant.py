"""Linear discriminants on a spot's own components and on those of its surroundings."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.likeness import Likeness, Rows
from tissuedomains.clustering.mixture import LOWEST_LOG_ODDS
from tissuedomains.core.arrays import Floats, Sparse
from tissuedomains.spatial.smoothing import smooth

# Added to the variance of each column, and more for a modality of little weight.
LOCAL_RIDGE, WIDE_RIDGE = 0.0012, 0.0045
# At a large scale one spot's values say less about its domain.
WEIGHT, WEIGHT_GROWTH = 0.9, 0.4
SMOOTHING_STEPS, EVEN_SCALE, STEEPNESS = 8, 0.37, 8.0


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

    def __init__(self, likeness: Likeness, rows: Rows) -> None:
        own, weights = likeness.evidence, likeness.column_weights.clip(1e-4)
        self._weight = WEIGHT * WEIGHT_GROWTH**likeness.scale
        self._points = np.hstack([own.local[rows], own.wide[rows]])
        ridge = np.concatenate([LOCAL_RIDGE / weights, WIDE_RIDGE / weights])
        self._moment = self._points.T @ self._points / len(self._points) + np.diag(ridge)

    def fit(self, memberships: Floats) -> Discriminant:
        sizes = memberships.sum(axis=0) + 1e-6
        means = (memberships.T @ self._points / sizes[:, None]).astype(float)
        within = self._moment - means.T * sizes @ means / len(self._points)
        slopes = np.linalg.solve(within, means.T)
        offsets = -np.vecdot(slopes.T, means) / 2
        slopes, offsets = ((self._weight * one).astype(np.float32) for one in (slopes, offsets))
        return Discriminant(slopes, offsets)


def smoothed(memberships: Floats, smoother: Sparse, scale: float) -> Floats:
    """Mixed with those of the surroundings, which count for more at a larger scale."""
    share = float(1 / (1 + np.exp(STEEPNESS * (EVEN_SCALE - scale))))
    mixed = smooth(smoother, memberships, SMOOTHING_STEPS)
    mixed *= share
    mixed += (1 - share) * memberships
    return mixed


def softmax(odds: Floats) -> Floats:
    """Of each row. NumPy reduces short rows slowly, so it works on the transpose."""
    turned = np.ascontiguousarray(odds.T)
    turned -= turned.max(axis=0)
    np.exp(np.maximum(turned, LOWEST_LOG_ODDS, out=turned), out=turned)
    turned /= turned.sum(axis=0)
    return np.ascontiguousarray(turned.T)
