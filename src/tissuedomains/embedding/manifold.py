"""UMAP, as the morphology paper uses it."""

import warnings
from collections.abc import Sequence

import numpy as np

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import require_extra

DIMENSIONS = 10


def umap(points: Floats, n_dimensions: int, seed: int) -> Floats:
    require_extra("umap", "UMAP")
    n_dimensions, n_neighbours = min(n_dimensions, len(points) - 2), min(15, len(points) - 1)
    with warnings.catch_warnings():
        # When its spectral start fails, it says so and takes a random one.
        warnings.filterwarnings("ignore", category=UserWarning, module="umap.spectral")
        # It compiles some functions as it is imported.
        warnings.filterwarnings("ignore", "(?s).*Cannot cache compiled function")
        from umap import UMAP

        return UMAP(
            n_neighbors=n_neighbours,
            n_components=n_dimensions,
            random_state=seed,
            n_jobs=1,
            compatibility_layout=True,  # The original algorithm, which the paper used.
        ).fit_transform(points)


def two_stage_umap(networks: Sequence[Floats], seed: int) -> tuple[Floats, Floats]:
    """Reduce each network's features, join them, and reduce again: to 10 dimensions and to 3."""
    joined = np.hstack([umap(features, DIMENSIONS, seed) for features in networks])
    return umap(joined, DIMENSIONS, seed), umap(joined, 3, seed)
