"""How well morphology predicts genes, in tissue that the predictor has not seen."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.core.arrays import Bools, Floats, Ints, Sparse

N_BLOCKS = 5
BOARDS = ((6, 6), (4, 4), (3, 3), (2, 2), (2, 1), (1, 2))
FEWEST_IN_A_HALF = 15
PENALTIES = np.logspace(-3, 2, 11)
GENES_AT_A_TIME = 2000
Fold = tuple[Bools, Bools]
"""The training spots and the test spots."""


def section_folds(sections: Ints) -> list[Fold]:
    return [(sections != section, sections == section) for section in np.unique(sections)]


def spatial_folds(coordinates: Floats, gap: float, rng: np.random.Generator) -> list[Fold]:
    """Compact blocks. Spots within `gap` of the test block share its pixels, and do not train."""
    places = coordinates - coordinates.mean(axis=0)
    starts, inertia = kmeans(places, min(N_BLOCKS, len(places)), n_starts=4, n_steps=30, rng=rng)
    tests = [block > 0.5 for block in starts[inertia.argmin()] if block.max() > 0.5]
    folds = [(KDTree(places[test]).query(places, p=np.inf)[0] >= gap, test) for test in tests]
    return [(train, test) for train, test in folds if train.sum() > 2]


def chequered_fold(coordinates: Floats, gap: float) -> Fold | None:
    """The two colours of a chequerboard, so that each has some of every large region.

    Training spots keep `gap` away from test spots. None if the tissue is too small for that.
    """
    for columns, rows in BOARDS:
        x, y = (
            np.searchsorted(np.quantile(axis, np.arange(1, count) / count), axis)
            for axis, count in zip(coordinates.T, (columns, rows), strict=True)
        )
        if (test := (x + y) % 2 == 1).sum() < FEWEST_IN_A_HALF:
            continue
        train = KDTree(coordinates[test]).query(coordinates, p=np.inf)[0] >= gap
        if train.sum() >= max(FEWEST_IN_A_HALF, len(train) / 4):
            return train, test
    return None


def ridge_smoother(
    features: Floats, targets: Floats, folds: Sequence[Fold], test: Floats
) -> tuple[Floats, Floats]:
    """Two factors whose product maps centred training targets to predictions for `test`.

    The penalty is the one that predicts `targets` best across `folds` of the training spots.
    """
    errors = np.zeros(len(PENALTIES))
    for inner, held in folds:
        left, right, eigenvalues = _decompose(features[inner], features[held])
        mean = targets[inner].mean(axis=0)
        projected = right @ (targets[inner] - mean)
        for index, penalty in enumerate(PENALTIES):
            residuals = (left / (eigenvalues + penalty)) @ projected + mean - targets[held]
            errors[index] += residuals.var(axis=0).sum() * held.sum()
    left, right, eigenvalues = _decompose(features, test)
    return left / (
        eigenvalues + PENALTIES[errors.argmin() if errors.any() else len(PENALTIES) // 2]
    ), right


def _decompose(train: Floats, test: Floats) -> tuple[Floats, Floats, Floats]:
    mean, scale = train.mean(axis=0), np.sqrt(train.var(axis=0).sum()) + 1e-30
    centred = (train - mean) / scale
    eigenvalues, axes = np.linalg.eigh(centred.T @ centred / len(train))
    return (test - mean) / scale @ axes, (centred @ axes).T / len(train), eigenvalues.clip(0)


def held_out_correlations(
    features: Floats, expression: Sparse, folds: Sequence[Fold], tuning_genes: Sequence[Ints]
) -> Floats:
    """Folds × genes Pearson r, within each fold's test spots."""
    maps = []
    for (train, test), genes in zip(folds, tuning_genes, strict=True):
        inner = [
            (a[train], b[train])
            for a, b in folds
            if (b & train).sum() > 1 and (a & train).sum() > 2
        ]
        targets = expression[train][:, genes].toarray()
        maps.append(ridge_smoother(features[train], targets, inner, features[test]))
    parts = []
    for observed in _gene_blocks(expression):
        parts.append(
            [
                paired_correlation(left @ (right @ observed[train]), observed[test])
                for (left, right), (train, test) in zip(maps, folds, strict=True)
            ]
        )
    return np.hstack(parts)


def _gene_blocks(expression: Sparse) -> Iterator[Floats]:
    columns = expression.tocsc()
    for start in range(0, expression.shape[1], GENES_AT_A_TIME):
        yield columns[:, start : start + GENES_AT_A_TIME].toarray()


def paired_correlation(first: Floats, second: Floats) -> Floats:
    """Pearson r of each pair of columns; 0 where either is constant."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    lengths = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    return (first * second).sum(axis=0) / np.where(lengths > 1e-12, lengths, np.inf)
