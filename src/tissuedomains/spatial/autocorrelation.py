"""How much more a feature resembles its neighbours than it would with the spots shuffled."""

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Floats, Matrix, Sparse
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.spatial.graph import Graph

# Rows are paired in blocks of about this many values, which stay in the CPU's cache.
BLOCK_VALUES = 1 << 18


def autocorrelation(graph: Graph, values: Matrix) -> Floats:
    """Moran's I of each column, with row-normalised weights."""
    if sparse.issparse(values):
        return _of_sparse(graph.neighbour_mean, values.sorted_indices())
    centred = values - values.mean(axis=0)
    shared = np.einsum("ij,ij->j", centred, graph.neighbour_mean @ centred)
    return shared / np.maximum(np.einsum("ij,ij->j", centred, centred), 1e-20)


def _of_sparse(weights: Sparse, values: Sparse) -> Floats:
    """From the products across each edge, so that the cost follows the stored values."""
    n_spots, edges = values.shape[0], sparse.triu(weights + weights.T)

    def products(span: slice) -> Floats:
        return edges.data[span] @ values[edges.row[span]].multiply(values[edges.col[span]])

    size = max(BLOCK_VALUES * n_spots // max(values.nnz, 1), 1)
    shared = sum(thread_map(products, spans(edges.nnz, size)), np.zeros(values.shape[1]))
    means = values.sum(axis=0, dtype=np.float64) / n_spots
    squares = values.power(2).sum(axis=0, dtype=np.float64) - n_spots * means**2
    return (shared - means * (weights.sum(axis=0) @ values)) / np.maximum(squares, 1e-6)


def spatial_evidence(graph: Graph, values: Floats) -> Floats:
    """Each column's Moran's I, in its standard deviations among shuffled spots."""
    weights = graph.neighbour_mean
    spread = np.sqrt((weights + weights.T).power(2).sum() / 2) / weights.shape[0]
    return autocorrelation(graph, values) / spread
