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


def log_per_ten_thousand(counts: Sparse) -> Sparse:
    factors = 1e4 / np.maximum(counts.sum(axis=1), 1e-30)
    return with_data(counts, np.log1p(counts.data * np.repeat(factors, np.diff(counts.indptr))))


def column_moments(matrix: Sparse) -> tuple[Floats, Floats]:
    """Each column's mean and sample variance."""
    n_rows = matrix.shape[0]
    precise = matrix.astype(np.float64)
    means = precise.sum(axis=0) / n_rows
    precise.data **= 2
    return means, np.maximum(precise.sum(axis=0) - n_rows * means**2, 0) / max(n_rows - 1, 1)


def scale_columns(matrix: Sparse, *, power: float, clip: float, above_mean: bool) -> Sparse:
    """Cap at `clip` standard deviations, and divide by a power of one, without centring."""
    means, variances = column_moments(matrix)
    spreads = np.sqrt(variances)
    caps = (clip * spreads + above_mean * means).astype(np.float32)
    divisors = np.where(spreads > 1e-6, spreads**power, np.inf).astype(np.float32)
    return with_data(
        matrix, np.minimum(matrix.data, caps[matrix.indices]) / divisors[matrix.indices]
    )


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float32)


def standardise(values: Floats) -> Floats:
    """Centre and scale the columns. A constant column becomes zero."""
    centred = values - values.mean(axis=0, dtype=np.float64)
    spreads = centred.std(axis=0)
    varies = spreads > 1e-6 * np.abs(values).max(axis=0)
    return (centred / np.where(varies, spreads, np.inf)).astype(np.float32)
