"""Principal components of dense or sparse features."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Floats, Matrix
from tissuedomains.core.parallel import thread_map

# Up to this many spots or features, an exact eigendecomposition is the faster way.
EXACT_SIZE = 700
OVERSAMPLING = 16
PASSES = 4


@dataclass(frozen=True)
class Projection:
    mean: Floats
    loadings: Floats
    """Features × components."""

    def transform(self, values: Matrix) -> Floats:
        return values @ self.loadings - self.mean @ self.loadings

    def then(self, rotation: Floats) -> "Projection":
        return Projection(self.mean, self.loadings @ rotation)


def principal_components(values: Matrix, n_components: int, rng: np.random.Generator) -> Projection:
    """The leading components, without making a large sparse matrix dense."""
    n_spots, n_features = values.shape
    mean = np.asarray(values.mean(axis=0), np.float32)
    n_components = min(n_components, n_spots - 1, n_features)
    if n_features <= EXACT_SIZE:
        return Projection(mean, leading_axes(covariance(values), n_components)[1])
    if n_spots <= EXACT_SIZE:
        centred = (values.toarray() if sparse.issparse(values) else values) - mean
        loadings = centred.T @ leading_axes(centred @ centred.T, n_components)[1]
        return Projection(mean, loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1e-20))
    subspace = Projection(mean, _leading_subspace(values, mean, n_components + OVERSAMPLING, rng))
    return subspace.then(leading_axes(covariance(subspace.transform(values)), n_components)[1])


def _leading_subspace(values: Matrix, mean: Floats, width: int, rng: np.random.Generator) -> Floats:
    """Randomised subspace iteration."""
    blocks = _row_blocks(values)
    basis = rng.standard_normal((values.shape[1], width), np.float32)
    for _ in range(PASSES):
        # Centred scores sum to zero, so the features need no centring on the way back.
        image = sum(thread_map(partial(_there_and_back, Projection(mean, basis)), blocks))
        basis = np.linalg.qr(image)[0]
    return basis


def _there_and_back(projection: Projection, block: Matrix) -> Floats:
    return block.T @ projection.transform(block)


def _row_blocks(values: Matrix) -> list[Matrix]:
    height = min(-(-values.shape[0] // 4), 16384)
    return [values[start : start + height] for start in range(0, values.shape[0], height)]


def covariance(values: Matrix) -> Floats:
    mean = np.asarray(values.mean(axis=0), np.float32)
    total = np.zeros((values.shape[1], values.shape[1]))
    for block in _row_blocks(values):
        centred = (block.toarray() if sparse.issparse(block) else block) - mean
        total += centred.T @ centred
    return total / values.shape[0]


def leading_axes(symmetric: Floats, count: int | None = None) -> tuple[Floats, Floats]:
    """The largest eigenvalues and their vectors, each signed so that its peak is positive."""
    eigenvalues, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    eigenvalues, vectors = eigenvalues[::-1][:count], vectors[:, ::-1][:, :count]
    peaks = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return eigenvalues, (vectors * np.sign(peaks)).astype(np.float32)


def dense_components(values: Floats, n_components: int) -> Projection:
    """The leading components of a matrix with few columns."""
    return Projection(values.mean(axis=0), leading_axes(covariance(values), n_components)[1])
