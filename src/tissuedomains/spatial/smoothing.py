"""Smoothing over the neighbour graph, and the choice of how far to smooth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Floats, Ints, Sparse
from tissuedomains.spatial.graph import Graph, normalise_rows, with_self
from tissuedomains.spatial.sampling import spread_sample

MAX_STEPS = 16
MAX_PROBES = 6000
GAIN_PROBES = 300
# An edge's weight halves when its ends differ by this many typical differences.
EDGE_STEP = 6.0


@dataclass(frozen=True)
class Scale:
    steps: int
    """Smoothing steps that best predict a spot from the other spots."""
    predictability: float
    """Share of the variance that this prediction explains."""


def smooth(smoother: Sparse, values: Floats, steps: int) -> Floats:
    for _ in range(steps):
        values = smoother @ values
    return values


def choose_scale(graph: Graph, values: Floats) -> Scale:
    """Find the smoothing with the least leave-one-spot-out error on centred `values`."""
    probes = spread_sample(values[:, 0], MAX_PROBES)
    observed = values[probes]
    total = max(float(np.square(observed).sum(dtype=np.float64)), 1e-30)
    own_weights = _own_weights(graph, probes)
    best = Scale(1, -np.inf)
    for steps in range(1, MAX_STEPS + 1):
        values = graph.smoother @ values
        own = next(own_weights)[:, None]
        predicted = (values[probes] - own * observed) / (1 - own)
        explained = 1 - float(np.square(observed - predicted).sum(dtype=np.float64)) / total
        if explained <= best.predictability:
            break
        best = Scale(steps, explained)
    return best


def _own_weights(graph: Graph, probes: Ints) -> Iterator[Floats]:
    """Yield the diagonal of S, S², S³, … at the probes.

    The walk S is reversible, so a return in a + b steps is two outward walks of a and b steps.
    That needs only half the powers, whose rows have a quarter of the entries.
    """
    degrees = np.diff(graph.smoother.indptr).astype(np.float32)
    shorter = sparse.eye_array(len(degrees), dtype=np.float32, format="csr")[probes]
    while True:
        longer = shorter @ graph.smoother
        yield degrees[probes] * (longer.multiply(shorter) @ (1 / degrees))
        yield degrees[probes] * (longer.power(2) @ (1 / degrees))
        shorter = longer


def shuffled_gain(graph: Graph, steps: int, key: Floats) -> float:
    """The share of its variance that a shuffled feature keeps. `key` picks the spots to ask."""
    probes = spread_sample(key, GAIN_PROBES)
    weights = sparse.eye_array(len(key), dtype=np.float32, format="csr")[probes]
    for _ in range(steps):
        weights = weights @ graph.smoother
    return float(np.square(weights.data).sum() / len(probes))


def edge_preserving_smoother(graph: Graph, values: Floats) -> Sparse:
    """A smoother that does not mix spots across a sharp step in any column of `values`."""
    edges = graph.adjacency.tocoo()
    differences = np.abs(values[edges.row] - values[edges.col])
    typical = np.maximum(np.median(differences, axis=0), 1e-2 * values.std(axis=0) + 1e-30)
    step = np.minimum((differences / typical).max(axis=1) / EDGE_STEP, 10)
    weights = sparse.csr_array((1 / (1 + step**6), (edges.row, edges.col)), shape=edges.shape)
    return normalise_rows(with_self(weights))
