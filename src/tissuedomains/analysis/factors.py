"""Poisson gene factors: counts ~ Poisson(depth · activities · profiles), with Gamma priors.

Without the priors this is non-negative matrix factorisation under the KL divergence. Plain EM
needs hundreds of passes over the counts. Here the profiles move after every block of spots
(incremental EM), and a block's activities take several steps while it is in the CPU's cache.
"""

from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Floats, Sparse
from tissuedomains.core.parallel import thread_map
from tissuedomains.core.progress import Progress
from tissuedomains.embedding.components import principal_components

BLOCK_VALUES = 1 << 19
MAX_PASSES = 60
MOMENTUM = 0.8
TINY = np.float32(1e-12)
LARGEST_LEAP = 4.0


@dataclass(frozen=True)
class Factors:
    activities: Floats
    """Spots × factors. A row is the share of the spot's counts from each factor."""
    profiles: Floats
    """Factors × genes. A row is the share of the factor's counts from each gene."""


def fit_factors(
    counts: Sparse, n_factors: int, *, prior: float, rng: np.random.Generator, progress: Progress
) -> Factors:
    """`prior` is the Gamma shape less one: the counts added to every activity and profile."""
    n_spots, n_genes = counts.shape
    height = max(BLOCK_VALUES // n_genes, 16)
    blocks = [
        (slice(top, top + height), counts[top : top + height]) for top in range(0, n_spots, height)
    ]
    depths = counts.sum(axis=1)[:, None].astype(np.float32)
    state = previous = _start(counts, n_factors, rng)
    for step in progress.track(range(MAX_PASSES), MAX_PASSES):
        leap = Factors(
            _extrapolate(state.activities, previous.activities, step),
            _extrapolate(state.profiles, previous.profiles, step),
        )

        def update(block: tuple[slice, Sparse], at: Factors = leap) -> tuple[Floats, Floats]:
            return _expected_counts(block[1], at.activities[block[0]], at.profiles)

        by_spot, by_gene = [], np.zeros_like(state.profiles)
        for spot_part, gene_part in thread_map(update, blocks):
            by_spot.append(spot_part)
            by_gene += gene_part
        previous = state
        state = Factors(
            _shares(np.vstack(by_spot) + prior), _shares(by_gene * leap.profiles + prior)
        )
    order = np.argsort(-(depths * state.activities).sum(axis=0))
    return Factors(state.activities[:, order], state.profiles[order])


def _expected_counts(counts: Sparse, activities: Floats, profiles: Floats) -> tuple[Floats, Floats]:
    ratios = counts.toarray()
    ratios /= activities @ profiles
    return activities * (ratios @ profiles.T), activities.T @ ratios


def _extrapolate(current: Floats, previous: Floats, step: int) -> Floats:
    """Nesterov's momentum on the logarithms, which keeps every value positive."""
    change = (current / previous).clip(1 / LARGEST_LEAP, LARGEST_LEAP)
    return _shares(current * change ** np.float32(min(step / (step + 3), MOMENTUM)))


def _shares(values: Floats) -> Floats:
    return np.maximum(values / (values.sum(axis=1, keepdims=True) + TINY), TINY)


def _start(counts: Sparse, n_factors: int, rng: np.random.Generator) -> Factors:
    from tissuedomains.clustering.kmeans import kmeans

    logged = (
        counts.multiply(1e3 / np.maximum(counts.sum(axis=1), 1)[:, None])
        .tocsr()
        .astype(np.float32)
        .log1p()
    )
    scores = principal_components(logged, n_factors, rng).transform(logged)
    members = kmeans(scores, n_factors, n_starts=1, n_steps=10, rng=rng)[0][0]
    profiles = _shares(members @ counts) + _shares(counts.sum(axis=0)[None]) / 2
    return Factors(
        _shares(np.ascontiguousarray(members.T) + np.float32(2 / n_factors)), _shares(profiles)
    )
