"""Smoothing over the neighbour graph, and the choice of how far to smooth."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from functools import reduce
from itertools import count, tee

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Bools, Floats, Ints, Sparse
from tissuedomains.core.parallel import n_threads, spans, thread_map
from tissuedomains.spatial.graph import Graph, normalise_rows, with_self
from tissuedomains.spatial.sampling import spread_sample

MAX_STEPS = 16
# No column is smoothed more than this many times as far as all of them together.
COLUMN_REACH = 3
COLUMNS_AT_A_TIME = 16
MAX_PROBES = 6000
GAIN_PROBES = 300
EDGE_PROBES = 200_000
# An edge's weight halves when its ends differ by this many typical differences.
EDGE_STEP = 6.0
LEAST_DEPOSIT_SHARE = 0.005


@dataclass(frozen=True)
class Scale:
    """Smoothing steps that best predict a spot from the other spots."""

    steps: int
    by_column: Ints


def smooth(smoother: Sparse, values: Floats, steps: int | Ints) -> Floats:
    """Apply `smoother` a number of times, which may differ by column."""
    result, each = np.empty_like(values), np.broadcast_to(steps, values.shape[1])

    def of_columns(columns: slice) -> None:
        part = np.ascontiguousarray(values[:, columns])
        for step in range(each[columns].max() + 1):
            part = smoother @ part if step else part
            if (done := each[columns] == step).any():
                np.copyto(result[:, columns], part, where=done)

    width = math.ceil(values.shape[1] / math.ceil(values.shape[1] / COLUMNS_AT_A_TIME))
    list(thread_map(of_columns, spans(values.shape[1], width)))
    return result


class LeaveOneOut:
    """Predicts spots from the other spots. `key` picks the spots to try on a large section."""

    def __init__(self, graph: Graph, key: Floats) -> None:
        self._graph, self._probes = graph, spread_sample(key, MAX_PROBES)
        parts = [_own_weights(graph, rows) for rows in np.array_split(self._probes, n_threads())]
        weights = (np.concatenate(list(thread_map(next, parts))) for _ in count())
        # Never advanced: each copy replays the costly weights that any copy has computed.
        self._own_weights = tee(weights, 1)[0]

    def errors(self, values: Floats) -> Iterator[Floats]:
        """Yield each column's squared error after 1, 2, 3, … steps."""
        observed = values[self._probes]
        for own in copy(self._own_weights):
            values = self._graph.smoother @ values
            residuals = (observed - values[self._probes]) / (1 - own[:, None])
            yield np.square(residuals).sum(axis=0, dtype=np.float64)

    def best_scale(self, values: Floats, reach: int = COLUMN_REACH) -> Scale:
        """The smoothing with the least error on centred `values`."""
        errors: list[Floats] = []
        for error in self.errors(values):
            errors.append(error)
            best = int(np.sum(errors, axis=1).argmin()) + 1
            if len(errors) >= min(max(reach * best, best + 1), MAX_STEPS):
                break
        return Scale(best, np.argmin(errors, axis=0) + 1)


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
        returns = np.square(longer.data) / degrees[longer.indices]
        yield degrees[probes] * np.add.reduceat(returns, longer.indptr[:-1])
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
    weights = graph.adjacency.copy()
    largest = reduce(np.maximum, _steps(graph, values))
    weights.data = 1 / (1 + np.minimum(largest / EDGE_STEP, 10) ** 6)
    return normalise_rows(with_self(weights))


def stands_out(graph: Graph, values: Floats) -> Bools:
    """Which columns have spots far from their neighbours, as deposits one spot wide are."""
    far, middling = np.transpose(
        [[np.mean(one > 2 * EDGE_STEP), np.mean(one > EDGE_STEP)] for one in _steps(graph, values)]
    )
    # Noise with a heavy tail has more middling steps than far ones.
    return (far > LEAST_DEPOSIT_SHARE) & (far > middling / 2)


def _steps(graph: Graph, values: Floats) -> Iterator[Floats]:
    """For each column, the difference between each edge's ends, in typical differences."""
    edges = graph.adjacency.tocoo()
    for column in map(np.ascontiguousarray, values.T):
        differences = np.abs(column[edges.row] - column[edges.col])
        typical = np.median(differences[:: len(differences) // EDGE_PROBES + 1])
        yield differences / max(typical, 1e-2 * column.std() + np.float32(1e-30))
