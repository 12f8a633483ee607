"""The neighbour graph of a section, and the operators built on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from tissuedomains.core.arrays import Floats, Ints, Sparse
from tissuedomains.core.parallel import spans, thread_map

# On a square or hexagonal grid, at most this many more spots tie with the last neighbour.
MAX_TIES = 7
SPOTS_AT_A_TIME = 16384


@dataclass(frozen=True)
class Graph:
    nearest: Sparse
    """Row i marks the nearest neighbours of spot i."""

    @cached_property
    def adjacency(self) -> Sparse:
        return self.nearest.maximum(self.nearest.T).tocsr()

    @cached_property
    def neighbour_mean(self) -> Sparse:
        """Averages a spot's neighbours, without the spot."""
        return normalise_rows(self.adjacency)

    @cached_property
    def smoother(self) -> Sparse:
        """Averages a spot with its neighbours."""
        edges = self.nearest.astype(bool)
        edges = edges + edges.T + sparse.eye_array(edges.shape[0], dtype=bool, format="csr")
        sizes = np.diff(edges.indptr)
        weights = np.repeat(1 / sizes.astype(np.float32), sizes)
        return sparse.csr_array((weights, edges.indices, edges.indptr), edges.shape)

    def convolution(self) -> Sparse:
        """Proust's `L = I + D^-1/2 A D^-1/2`."""
        scale = sparse.diags_array(self.adjacency.sum(axis=1) ** -0.5)
        return with_self(scale @ self.adjacency @ scale)

    def readout(self) -> Sparse:
        """Averages a spot with the neighbours that it chose: Proust's local context."""
        return normalise_rows(with_self(self.nearest))


def neighbour_graph(coordinates: Floats, n_neighbours: int) -> Graph:
    """Join each spot to its nearest spots.

    Spots that tie for the last place are all kept, so that the graph of a regular grid depends
    neither on the order of the rows nor on the direction of the axes.
    """
    n_spots, tree = len(coordinates), _tree(coordinates)
    n_neighbours = min(n_neighbours, n_spots - 1)

    def of_span(span: slice) -> tuple[Ints, Ints]:
        distances, neighbours = _query(tree, np.r_[span], n_neighbours + 1)
        reach = distances[:, n_neighbours - 1 : n_neighbours] * (1 + 1e-4)
        kept = distances <= reach
        if len(tied := np.flatnonzero(kept[:, n_neighbours:].any(axis=1))):
            distances, more = _query(tree, span.start + tied, n_neighbours + MAX_TIES)
            margins = ((0, 0), (0, more.shape[1] - kept.shape[1]))
            neighbours, kept = np.pad(neighbours, margins), np.pad(kept, margins)
            neighbours[tied], kept[tied] = more, distances <= reach[tied]
        return neighbours[kept].astype(np.int32), kept.sum(axis=1)

    columns, sizes = zip(*thread_map(of_span, spans(n_spots, SPOTS_AT_A_TIME)), strict=True)
    starts = np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int32)
    parts = (np.ones(starts[-1], np.float32), np.concatenate(columns), starts)
    return Graph(sparse.csr_array(parts, shape=(n_spots, n_spots)))


def joint_graph(graphs: Sequence[Graph]) -> Graph:
    """Several sections one after another, with no edge between two."""
    if len(graphs) == 1:
        return graphs[0]
    return Graph(sparse.block_diag([graph.nearest for graph in graphs], "csr"))


def nearest_spots(coordinates: Floats, count: int, rows: Ints | None = None) -> tuple[Floats, Ints]:
    """Distances to, and rows of, the `count` nearest other spots of each spot in `rows`."""
    return _query(_tree(coordinates), np.arange(len(coordinates)) if rows is None else rows, count)


def _tree(coordinates: Floats) -> KDTree:
    return KDTree(coordinates, 16, compact_nodes=False, balanced_tree=False)


def _query(tree: KDTree, rows: Ints, count: int) -> tuple[Floats, Ints]:
    shape = (len(rows), min(count, tree.n - 1))
    distances, neighbours = tree.query(tree.data[rows], range(1, shape[1] + 2))
    # Among repeated coordinates a spot need not be its own first match.
    is_self = neighbours == rows[:, None]
    is_self[~is_self.any(axis=1), -1] = True
    return distances[~is_self].reshape(shape), neighbours[~is_self].reshape(shape)


def with_self(weights: Sparse) -> Sparse:
    return (weights + sparse.eye_array(weights.shape[0], dtype=np.float32)).tocsr()


def normalise_rows(weights: Sparse) -> Sparse:
    totals = np.maximum(weights.sum(axis=1), np.finfo(np.float32).tiny)
    normalised = weights.tocsr().astype(np.float32, copy=True)
    normalised.data /= np.repeat(totals, np.diff(normalised.indptr))
    return normalised
