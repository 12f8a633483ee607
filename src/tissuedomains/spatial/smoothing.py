"""Smoothing over the neighbour graph."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
from scipy import sparse

from tissuedomains.core import constants
from tissuedomains.core.arrays import Bools, Floats, Ints, Sparse
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.spatial.graph import Graph, normalise_rows, with_self
from tissuedomains.spatial.sampling import even_rows, spread_sample

COLUMNS_AT_A_TIME, VALUES_AT_A_TIME = 16, 80_000_000
# Beyond this many steps a polynomial stands in for them, and errs by under a ten-thousandth.
EXACT_STEPS = 32
GAIN_PROBES = 300
EDGE_PROBES = 200_000


def smooth(smoother: Sparse, values: Floats, steps: int | Ints) -> Floats:
    """Apply `smoother` a number of times, which may differ by column."""
    result = np.empty_like(values)
    smooth_into(smoother, values, [(steps, result)])
    return result


def smooth_into(
    smoother: Sparse, values: Floats, targets: Sequence[tuple[int | Ints, Floats]]
) -> None:
    """Fill each target with its own smoothing, in one go. One of them may be `values` itself."""
    n_columns = values.shape[1]
    steps = np.array([np.broadcast_to(own, n_columns) for own, _ in targets])

    def of_columns(columns: slice) -> None:
        part, done = values[:, columns].astype(np.promote_types(values.dtype, "f4"), "C"), 0
        for wanted in np.unique(steps[:, columns]).tolist():
            part, done = _power(smoother, part, wanted - done), wanted
            for own, (_, target) in zip(steps[:, columns], targets, strict=True):
                if (own == wanted).any():
                    np.copyto(target[:, columns], part, where=own == wanted)

    most = int(np.clip(VALUES_AT_A_TIME // max(len(values), 1), 4, COLUMNS_AT_A_TIME))
    list(
        thread_map(of_columns, spans(n_columns, math.ceil(n_columns / math.ceil(n_columns / most))))
    )


def _power(smoother: Sparse, values: Floats, steps: int) -> Floats:
    """x^n is a binomial mix of Chebyshev polynomials, of which only the first 4 √n matter."""
    if steps <= EXACT_STEPS:
        for _ in range(steps):
            values = smoother @ values
        return values
    weights = {
        degree: math.comb(steps, (steps - degree) // 2) * (2 if degree else 1) / 2**steps
        for degree in range(steps % 2, int(4 * math.sqrt(steps)) + 1, 2)
    }
    before, total = smoother @ values, np.zeros_like(values)
    for degree in range(max(weights) + 1):
        total += weights.get(degree, 0) / sum(weights.values()) * values
        before, values = values, 2 * (smoother @ values) - before
    return total


def step_width(graph: Graph, coordinates: Floats) -> float:
    """Twice the standard deviation, along one axis, of what one step averages over."""
    edges = graph.smoother[rows := even_rows(len(coordinates), EDGE_PROBES // 100)].tocoo()
    squares = np.square(coordinates[rows[edges.row]] - coordinates[edges.col]).sum(axis=1)
    return 2 * math.sqrt(np.median(np.bincount(edges.row, edges.data * squares)) / 2)


def shuffled_gain(graph: Graph, steps: int, key: Floats) -> float:
    """The share of its variance that a shuffled feature keeps. `key` picks the spots to ask."""
    probes = spread_sample(key, GAIN_PROBES)
    weights = sparse.eye_array(len(key), dtype=np.float32, format="csr")[probes]
    for _ in range(steps):
        weights = weights @ graph.smoother
    return float(np.square(weights.data).sum() / len(probes))


def edge_preserving_smoother(graph: Graph, values: Floats) -> Sparse:
    """A smoother that does not mix spots across a sharp step in any column of `values`."""
    weights = graph.adjacency.copy()
    largest = reduce(np.maximum, _steps(graph, values))
    weights.data = 1 / (1 + np.minimum(largest, 10) ** 6)
    return normalise_rows(with_self(weights))


def stands_out(graph: Graph, values: Floats) -> Bools:
    """Which columns have spots far from their neighbours, as deposits one spot wide are."""
    far, middling = np.transpose(
        [[np.mean(one > 2), np.mean(one > 1)] for one in _steps(graph, values)]
    )
    # Noise with a heavy tail has more middling steps than far ones.
    return (far > constants.LEAST_DEPOSIT_SHARE) & (far > middling / 2)


def _steps(graph: Graph, values: Floats) -> Iterator[Floats]:
    """For each column, the difference between each edge's ends. At 1 it is a sharp step."""
    edges = graph.adjacency.tocoo()
    for column in map(np.ascontiguousarray, values.T):
        differences = np.abs(column[edges.row] - column[edges.col])
        typical = np.median(differences[:: len(differences) // EDGE_PROBES + 1])
        typical = max(typical, 1e-2 * column.std() + np.float32(1e-30))
        yield differences / (constants.EDGE_STEP * typical)
