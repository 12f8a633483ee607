"""Poisson gene factors: counts ~ Poisson(depth · activities · profiles), with Gamma priors.

Without the priors this is non-negative matrix factorisation under the KL divergence. Plain EM
needs hundreds of passes over the counts. A good start and momentum cut that to tens, and each
pass forms the fitted rates once, a cache-sized block of spots at a time.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Floats, Sparse
from tissuedomains.core.parallel import thread_map
from tissuedomains.core.progress import Progress
from tissuedomains.embedding.components import principal_components

BLOCK_VALUES = 1 << 19
DENSE_VALUES = 1 << 25
N_PASSES = 42
MOMENTUM = 0.9
# EM cannot revive a value near zero, so the start is mostly flat.
FLAT_START = 4.0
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
    if n_spots * n_genes <= DENSE_VALUES:
        blocks = [(rows, block.toarray()) for rows, block in blocks]
    depths = counts.sum(axis=1)[:, None].astype(np.float32)
    state = previous = _start(counts, n_factors, rng)
    for step in progress.track(range(N_PASSES), N_PASSES):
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
    ratios = activities @ profiles
    np.divide(counts.toarray() if sparse.issparse(counts) else counts, ratios, out=ratios)
    return activities * (ratios @ profiles.T), activities.T @ ratios


def _extrapolate(current: Floats, previous: Floats, step: int) -> Floats:
    """Nesterov's momentum on the logarithms, which keeps every value positive."""
    change = (current / previous).clip(1 / LARGEST_LEAP, LARGEST_LEAP)
    return _shares(current * change ** np.float32(min(step / (step + 3), MOMENTUM)))


def _shares(values: Floats) -> Floats:
    return np.maximum(values / (values.sum(axis=1, keepdims=True) + TINY), TINY)


def _start(counts: Sparse, n_factors: int, rng: np.random.Generator) -> Factors:
    """The heavier side of each axis of a correspondence analysis, which approximates this model."""
    rows, columns = (np.sqrt(counts.sum(axis=axis) + 1) for axis in (1, 0))
    residuals = (sparse.diags_array(1 / rows) @ counts @ sparse.diags_array(1 / columns)).astype(
        np.float32
    )
    projection = principal_components(residuals, n_factors, rng)
    by_spot, by_gene = projection.transform(residuals), projection.loadings

    def mass(sign: int) -> Floats:
        return np.prod(
            [np.linalg.norm((sign * one).clip(0), axis=0) for one in (by_spot, by_gene)], axis=0
        )

    signs = np.where(mass(1) >= mass(-1), 1, -1)
    # Tiny inputs have fewer axes than factors, and the noise below then tells the repeats apart.
    axes = np.arange(n_factors) % len(signs)
    activities = _shares(((signs * by_spot).clip(0) / by_spot.std(axis=0).clip(1e-12))[:, axes])
    profiles = _shares(((signs * by_gene).clip(0).T * columns)[axes])
    typical = _shares(columns[None] ** 2) * rng.uniform(0.9, 1.1, profiles.shape)
    return Factors(
        _shares(activities + FLAT_START / n_factors).astype(np.float32),
        _shares(profiles + FLAT_START * typical).astype(np.float32),
    )
