"""Kernels between spots, and ridge regression on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tissuedomains.clustering.evidence import Evidence
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import spans, thread_map

type Rows = Ints | slice
type Kernel = Callable[[Rows, Ints], Floats]

# Each term's height, and how fast it falls with the squared distance.
VOTES, DOMAINS = 1.0, 0.7
LOCAL, LOCAL_FALL = 2.7, 1.2
FINE, FINE_FALL = 0.9, 3.5
PLACE, PLACE_FALL, WIDE_FALL = 0.6, 0.8, 0.12
# Place counts this many times more for each step of the scale.
PLACE_GROWTH = 6.0
NEAR_PLACE, NEAR_WIDE, NEAR_SCORES = 0.6, 0.4, 4.5
# Smaller exponents would only produce denormal numbers, which are slow.
LOWEST_EXPONENT = -30
SPOTS_AT_A_TIME = 1024


@dataclass(frozen=True)
class Likeness:
    evidence: Evidence
    members: Floats
    """Spots × unguided domains, smoothed once."""
    weights: Floats
    """Each modality's share."""
    scale: float
    """From -1 for domains a spot wide, to 1 for those of thousands of cells."""

    @property
    def trust(self) -> float:
        """How far the unguided fit weighed the modalities in the same way."""
        return float(np.minimum(self.weights, self.evidence.shares).sum())

    @property
    def column_weights(self) -> Floats:
        return self.weights[self.evidence.owners].astype(np.float32)

    def among(self, rows: Ints) -> Likeness:
        return replace(self, evidence=self.evidence.among(rows), members=self.members[rows])

    def __call__(self, rows: Rows, others: Ints) -> Floats:
        """How alike two spots are, by the unguided fit, by their values and by their place."""
        own, weights = self.evidence, self.column_weights
        total = self._nearness(rows, others, PLACE_FALL, WIDE_FALL)
        total = _exp(total, PLACE * PLACE_GROWTH**self.scale)
        total += _exp(_closeness(own.local, rows, others, LOCAL_FALL * weights), LOCAL)
        total += _exp(_closeness(own.fine, rows, others, FINE_FALL * weights), FINE)
        total += own.votes[rows] @ (self.trust * VOTES * own.votes[others].T)
        total += self.members[rows] @ (self.trust * DOMAINS * self.members[others].T)
        return total

    def nearby(self, scores: Floats) -> Kernel:
        """A kernel that is large only for near spots with like surroundings and like `scores`."""

        def kernel(rows: Rows, others: Ints) -> Floats:
            exponents = self._nearness(rows, others, NEAR_PLACE, NEAR_WIDE)
            exponents += _closeness(scores, rows, others, np.float32(NEAR_SCORES))
            return _exp(exponents, 1.0)

        return kernel

    def _nearness(self, rows: Rows, others: Ints, by_place: float, by_wide: float) -> Floats:
        own = self.evidence
        distances = _closeness(own.places, rows, others, np.float32(-(by_place**2)))
        np.sqrt(np.abs(distances, out=distances), out=distances)
        if own.sections[-1]:
            np.putmask(distances, own.sections[rows, None] != own.sections[others], np.inf)
        exponents = _closeness(own.wide, rows, others, by_wide * self.column_weights)
        exponents -= distances
        return exponents


def _closeness(points: Floats, rows: Rows, others: Ints, weights: Floats | np.float32) -> Floats:
    """Minus the weighted squared distances, as one product."""
    first, second = points[rows], points[others]
    squares = [np.vecdot(one * weights, one) for one in (first, second)]
    left = np.column_stack([first, squares[0], np.ones_like(squares[0])])
    right = np.column_stack([2 * weights * second, -np.ones_like(squares[1]), -squares[1]])
    return left @ right.T


def _exp(exponents: Floats, height: float) -> Floats:
    np.exp(np.maximum(exponents, LOWEST_EXPONENT, out=exponents), out=exponents)
    exponents *= height
    return exponents


def kernel_ridge(kernel: Kernel, rows: Ints, targets: Floats, penalty: float, size: int) -> Floats:
    """Carry the `targets` at `rows` to all `size` spots."""
    duals = np.linalg.solve(kernel(rows, rows) + penalty * np.eye(len(rows)), targets)
    duals = duals.astype(np.float32)
    parts = thread_map(lambda span: kernel(span, rows) @ duals, spans(size, SPOTS_AT_A_TIME))
    return np.vstack(list(parts))
