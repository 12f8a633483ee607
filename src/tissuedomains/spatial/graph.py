"""The neighbour graph of a section, and the operators built on it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from tissuedomains.core.arrays import Floats, Ints, Sparse

# On a square or hexagonal grid, at most this many more spots tie with the last neighbour.
MAX_TIES = 7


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
        return normalise_rows(with_self(self.adjacency))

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
    n_spots = len(coordinates)
    n_neighbours = min(n_neighbours, n_spots - 1)
    distances, neighbours = nearest_spots(coordinates, n_neighbours + MAX_TIES)
    kept = distances <= distances[:, [n_neighbours - 1]] * (1 + 1e-4)
    starts = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
    weights = np.ones(starts[-1], np.float32)
    parts = (weights, neighbours[kept].astype(np.int32), starts.astype(np.int32))
    return Graph(sparse.csr_array(parts, shape=(n_spots, n_spots)))


def nearest_spots(coordinates: Floats, count: int) -> tuple[Floats, Ints]:
    """Distances to, and rows of, each spot's `count` nearest other spots."""
    n_spots = len(coordinates)
    count = min(count, n_spots - 1)
    distances, neighbours = KDTree(coordinates).query(coordinates, count + 1)
    # Among repeated coordinates a spot need not be its own first match.
    is_self = neighbours == np.arange(n_spots)[:, None]
    is_self[~is_self.any(axis=1), -1] = True
    return distances[~is_self].reshape(n_spots, count), neighbours[~is_self].reshape(n_spots, count)


def with_self(weights: Sparse) -> Sparse:
    return (weights + sparse.eye_array(weights.shape[0], dtype=np.float32)).tocsr()


def normalise_rows(weights: Sparse) -> Sparse:
    totals = np.maximum(weights.sum(axis=1), np.finfo(np.float32).tiny)
    normalised = weights.tocsr().astype(np.float32, copy=True)
    normalised.data /= np.repeat(totals, np.diff(normalised.indptr))
    return normalised
