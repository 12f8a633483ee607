"""Principal components of dense or sparse features."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy.sparse.linalg import LinearOperator

from tissuedomains.core.arrays import Floats, Ints, Matrix
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.embedding.scaling import dense

# Up to this many spots or features, an exact eigendecomposition is the faster way.
EXACT_SIZE = 700
OVERSAMPLING = 6
PASSES = 3

Block = tuple[Matrix, Floats]
"""Some rows, and the mean of their group."""


@dataclass(frozen=True)
class Projection:
    mean: Floats
    loadings: Floats
    """Features × components."""

    def transform(self, values: Matrix) -> Floats:
        scores = values @ self.loadings
        scores -= self.mean @ self.loadings
        return scores

    def leading(self, count: int | None) -> Projection:
        return Projection(self.mean, self.loadings[:, :count])

    def then(self, rotation: Floats) -> Projection:
        return Projection(self.mean, self.loadings @ rotation)

    def after(self, first: Projection | None) -> Projection:
        """One projection that does both."""
        if first is None:
            return self
        centre = first.mean + np.linalg.lstsq(first.loadings.T, self.mean)[0]
        return Projection(centre.astype(np.float32), first.loadings @ self.loadings)

    @staticmethod
    def first_columns(n_features: int, count: int) -> Projection:
        return Projection(np.zeros(n_features, np.float32), np.eye(n_features, count, dtype="f4"))


def principal_components(
    values: Matrix, n_components: int, rng: np.random.Generator, groups: Ints | None = None
) -> Projection:
    """The leading components, without making a large sparse matrix dense.

    With `groups`, they are those of the variation within the groups.
    """
    n_spots, n_features = values.shape
    mean = np.asarray(values.mean(axis=0), np.float32)
    n_components = min(n_components, n_spots - 1, n_features)
    blocks = _centred_blocks(values, groups)
    if n_features <= EXACT_SIZE:
        return Projection(mean, leading_axes(_scatter(blocks), n_components)[1])
    if n_spots <= EXACT_SIZE:
        centred = np.vstack([dense(block) - centre for block, centre in blocks])
        loadings = centred.T @ leading_axes(centred @ centred.T, n_components)[1]
        return Projection(mean, loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1e-20))
    basis = _leading_subspace(blocks, n_components + OVERSAMPLING, rng)
    scores = thread_map(lambda one: (one[0] @ basis, one[1] @ basis), blocks)
    return Projection(mean, basis @ leading_axes(_scatter(list(scores)), n_components)[1])


def filtered_axes(
    values: Matrix, row_filter: LinearOperator, start: Floats, count: int, groups: Ints
) -> Floats:
    """The leading axes of `row_filter @ values`, with each group of rows centred first.

    That matrix would be dense, so it is never formed. The search begins at the axes `start`.
    """
    rows = spans(len(groups), _block_height(values))
    parts = [values[span] for span in rows]

    def centred(scores: Floats) -> Floats:
        for group in np.unique(groups):
            scores[groups == group] -= scores[groups == group].mean(axis=0)
        return scores

    def filtered(basis: Floats) -> Floats:
        return row_filter @ centred(np.vstack(list(thread_map(lambda part: part @ basis, parts))))

    def back(scores: Floats) -> Floats:
        pairs = zip(parts, (scores[span] for span in rows), strict=True)
        return reduce(np.add, thread_map(lambda pair: pair[0].T @ pair[1], pairs))

    basis = np.ascontiguousarray(start[:, : count + OVERSAMPLING])
    for _ in range(PASSES - 1):
        basis = np.linalg.qr(back(centred(row_filter.T @ filtered(basis))))[0]
    return basis @ leading_axes(covariance(filtered(basis)), count)[1]


def _leading_subspace(blocks: Sequence[Block], width: int, rng: np.random.Generator) -> Floats:
    """Randomised subspace iteration."""
    basis = rng.standard_normal((len(blocks[0][1]), width), np.float32)
    for _ in range(PASSES):
        basis = np.linalg.qr(sum(thread_map(partial(_there_and_back, basis), blocks)))[0]
    return basis


def _there_and_back(basis: Floats, block: Block) -> Floats:
    # Centred scores sum to zero, so the features need no centring on the way back.
    values, centre = block
    return values.T @ Projection(centre, basis).transform(values)


def _block_height(values: Matrix) -> int:
    return min(-(-values.shape[0] // 4), 8192)


def _centred_blocks(values: Matrix, groups: Ints | None) -> list[Block]:
    parts = [values] if groups is None else (values[groups == group] for group in np.unique(groups))
    return [
        (part[span], centre)
        for part in parts
        for centre in [np.asarray(part.mean(axis=0), np.float32)]
        for span in spans(part.shape[0], _block_height(values))
    ]


def _scatter(blocks: Sequence[Block]) -> Floats:
    def of_block(block: Block) -> Floats:
        centred = dense(block[0]) - block[1]
        return centred.T @ centred

    return sum(thread_map(of_block, blocks), np.zeros((len(blocks[0][1]),) * 2))


def covariance(values: Matrix) -> Floats:
    return _scatter(_centred_blocks(values, None)) / values.shape[0]


def leading_axes(symmetric: Floats, count: int | None = None) -> tuple[Floats, Floats]:
    """The largest eigenvalues and their vectors, each signed so that its peak is positive."""
    eigenvalues, vectors = np.linalg.eigh(symmetric.astype(np.float64))
    eigenvalues, vectors = eigenvalues[::-1][:count], vectors[:, ::-1][:, :count]
    peaks = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return eigenvalues, (vectors * np.sign(peaks)).astype(np.float32)


def informative_rank(scores: Floats) -> int:
    """How many of the leading components are more than rounding."""
    variances = scores.var(axis=0)
    return max(int(np.sum(variances > 1e-8 * variances[0])), 1)
