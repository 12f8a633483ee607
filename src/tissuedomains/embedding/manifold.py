"""UMAP, as the morphology paper uses it."""

import warnings
from collections.abc import Sequence

import numpy as np

from tissuedomains.core.arrays import Floats

DIMENSIONS = 10


def umap(points: Floats, n_dimensions: int, seed: int) -> Floats:
    with warnings.catch_warnings():
        # It warns of optional parts that are missing, and that a seed makes it serial.
        warnings.simplefilter("ignore")
        from umap import UMAP

        n_dimensions = min(n_dimensions, len(points) - 2)
        return UMAP(n_components=n_dimensions, random_state=seed).fit_transform(points)


def two_stage_umap(networks: Sequence[Floats], seed: int) -> tuple[Floats, Floats]:
    """Reduce each network's features, join them, and reduce again: to 10 dimensions and to 3."""
    joined = np.hstack([umap(features, DIMENSIONS, seed) for features in networks])
    return umap(joined, DIMENSIONS, seed), umap(joined, 3, seed)
