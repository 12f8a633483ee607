"""Row and column scaling that keeps a sparse matrix sparse."""

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Arrays, Floats, Matrix, Sparse


def with_data(matrix: Sparse, data: Floats) -> Sparse:
    """The same entries with new values. The index arrays are shared."""
    parts = (data.astype(np.float32, copy=False), matrix.indices, matrix.indptr)
    return sparse.csr_array(parts, shape=matrix.shape)


def scale_rows(matrix: Sparse, factors: Floats) -> Sparse:
    each = np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    return with_data(matrix, np.multiply(each, matrix.data, out=each))


def log_per_ten_thousand(counts: Sparse) -> Sparse:
    logged = scale_rows(counts, 1e4 / np.maximum(counts.sum(axis=1), 1e-30))
    np.log1p(logged.data, out=logged.data)
    return logged


def column_moments(matrix: Sparse) -> tuple[Floats, Floats]:
    """Each column's mean and sample variance."""
    n_rows = matrix.shape[0]
    precise = sparse.csr_array(
        (matrix.data.astype(float), matrix.indices, matrix.indptr), matrix.shape
    )
    means = precise.sum(axis=0) / n_rows
    precise.data **= 2
    return means, np.maximum(precise.sum(axis=0) - n_rows * means**2, 0) / max(n_rows - 1, 1)


def fit_column_scales(matrix: Sparse, *, power: float, clip: float, above_mean: bool) -> Arrays:
    """A cap at `clip` standard deviations, and a power of one to divide by."""
    means, variances = column_moments(matrix)
    spreads = np.sqrt(variances)
    return {
        "caps": (clip * spreads + above_mean * means).astype(np.float32),
        "divisors": np.where(spreads > 1e-6, spreads**power, np.inf).astype(np.float32),
    }


def scale_columns(matrix: Sparse, scales: Arrays) -> Sparse:
    capped = np.minimum(matrix.data, scales["caps"].take(matrix.indices))
    return with_data(matrix, capped / scales["divisors"].take(matrix.indices))


def dense(matrix: Matrix) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float32)


def fit_standard(values: Floats) -> Arrays:
    """A constant column will become zero."""
    spreads = values.std(axis=0, dtype=np.float64)
    varies = spreads > 1e-6 * np.abs(values).max(axis=0)
    return {
        "means": values.mean(axis=0, dtype=np.float64),
        "spreads": np.where(varies, spreads, np.inf),
    }


def standardise(values: Floats, fitted: Arrays | None = None) -> Floats:
    """Centre and scale the columns, by their own statistics unless others are given."""
    fitted = fitted or fit_standard(values)
    return ((values - fitted["means"]) / fitted["spreads"]).astype(np.float32)
