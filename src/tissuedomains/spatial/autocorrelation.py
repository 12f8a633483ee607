"""How much more a feature resembles its neighbours than it would with the spots shuffled."""

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Floats, Matrix
from tissuedomains.core.parallel import thread_map
from tissuedomains.spatial.graph import Graph

# Columns are made dense in blocks of about this many values, which stay in the CPU's cache.
BLOCK_VALUES = 1 << 19


def autocorrelation(graph: Graph, values: Matrix) -> Floats:
    """Moran's I of each column, with row-normalised weights."""
    n_spots, n_columns = values.shape
    width = max(8, BLOCK_VALUES // n_spots)
    columns = values.tocsc() if sparse.issparse(values) else values

    def of_block(start: int) -> Floats:
        block = columns[:, start : start + width]
        block = block.toarray(order="C") if sparse.issparse(block) else block.copy()
        block -= block.mean(axis=0)
        shared = np.einsum("ij,ij->j", block, graph.neighbour_mean @ block)
        return shared / np.maximum(np.einsum("ij,ij->j", block, block), 1e-20)

    return np.concatenate(list(thread_map(of_block, range(0, n_columns, width))))


def shuffled_spread(graph: Graph) -> float:
    """Standard deviation of Moran's I when the spots are shuffled."""
    weights = graph.neighbour_mean
    return float(np.sqrt((weights + weights.T).power(2).sum() / 2) / weights.shape[0])
