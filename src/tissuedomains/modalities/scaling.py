"""Row and column scaling that keeps a sparse matrix sparse."""

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Floats, Matrix, Sparse


def with_data(matrix: Sparse, data: Floats) -> Sparse:
    """The same entries with new values. The index arrays are shared."""
    parts = (data.astype(np.float32, copy=False), matrix.indices, matrix.indptr)
    return sparse.csr_array(parts, shape=matrix.shape)


def to_median_depth(counts: Sparse) -> Sparse:
    depths = np.maximum(counts.sum(axis=1, dtype=np.float64), 1e-30)
    factors = (np.median(depths) / depths).astype(np.float32)
    return with_data(counts, counts.data * np.repeat(factors, np.diff(counts.indptr)))


def column_moments(matrix: Sparse) -> tuple[Floats, Floats]:
    """Each column's mean and sample variance."""
    n_rows = matrix.shape[0]
    precise = matrix.astype(np.float64)
    means = precise.sum(axis=0) / n_rows
    precise.data **= 2
    return means, np.maximum(precise.sum(axis=0) - n_rows * means**2, 0) / max(n_rows - 1, 1)


def to_unit_variance(matrix: Sparse, clip: float, power: float = 1.0) -> Sparse:
    """Scale the columns without centring them, and cap the values."""
    spreads = np.sqrt(column_moments(matrix)[1])
    spreads = np.where(spreads > 1e-6, spreads, np.inf).astype(np.float32)
    data = np.minimum(matrix.data / spreads[matrix.indices], np.float32(clip))
    if power != 1:
        data *= (np.minimum(spreads, 1e6) ** (1 - power))[matrix.indices]
    return with_data(matrix, data)


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float32)


def standardise(values: Floats) -> Floats:
    """Centre and scale the columns. A constant column becomes zero."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    spreads = centred.std(axis=0)
    varies = spreads > 1e-6 * np.abs(values).max(axis=0)
    return (centred / np.where(varies, spreads, np.inf)).astype(np.float32)
