"""A simulated section with known domains, for the demo and for tests."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import ndimage, sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints, Pixels

PITCH = 20.0
MARGIN = 60.0
N_LAYERS = 5
MARKERS_PER_LAYER = 25
GLASS, EOSIN, NUCLEUS, DEPOSIT = (242, 240, 243), (226, 160, 198), (84, 52, 138), (170, 120, 60)


def simulate(*, side: int = 50, n_genes: int = 600, depth: float = 900, seed: int = 0) -> AnnData:
    """Five curved layers of Visium-like spots, and a deposit that only the image shows.

    The answer is in `obs["true_domain"]`, and `uns["simulated"]` is true.
    """
    rng = np.random.default_rng(seed)
    grid = hexagonal_grid(side)
    extent = grid.max() + MARGIN
    coordinates = grid[_domains(grid / extent) >= 0]
    domains = _domains(coordinates / extent)
    names = np.array([f"layer {number + 1}" for number in range(N_LAYERS)] + ["deposit"])
    adata = AnnData(
        simulate_counts(_layers(coordinates / extent), n_genes, depth, rng),
        obs=pd.DataFrame(
            {keys.TRUE_DOMAIN: pd.Categorical(names[domains])},
            index=[f"simulated-{number}" for number in range(len(domains))],
        ),
        var=pd.DataFrame(index=[f"gene{number}" for number in range(n_genes)]),
    )
    adata.obsm[keys.SPATIAL] = coordinates
    factors = {keys.scale_factor("hires"): 1.0, keys.SPOT_DIAMETER: 0.55 * PITCH}
    factors[keys.MICRONS_PER_PIXEL] = 100 / PITCH
    record = {keys.IMAGES: {"hires": _stain(int(extent), rng)}, keys.SCALE_FACTORS: factors}
    adata.uns.update({keys.SPATIAL: {keys.SIMULATED: record}, keys.SIMULATED: True})
    return adata


def hexagonal_grid(side: int) -> Floats:
    rows, columns = np.mgrid[: round(side / np.sqrt(0.75)), :side].reshape(2, -1)
    return MARGIN + PITCH * np.column_stack([columns + rows % 2 / 2, rows * np.sqrt(0.75)])


def simulate_counts(
    groups: Ints, n_genes: int, depth: float, rng: np.random.Generator
) -> sparse.csr_matrix:
    """Overdispersed counts of uneven depth, in which each group raises its own marker genes."""
    profiles = np.tile(rng.lognormal(0, 1, n_genes), (groups.max() + 1, 1))
    for profile in profiles:
        profile[rng.choice(n_genes, min(MARKERS_PER_LAYER, n_genes // 4), replace=False)] *= 3
    profiles /= profiles.sum(axis=1, keepdims=True)
    rates = profiles[groups] * depth * rng.lognormal(0, 0.35, (len(groups), 1))
    return sparse.csr_matrix(
        rng.poisson(rates * rng.gamma(5, 1 / 5, rates.shape)), dtype=np.float32
    )


def _layers(places: Floats) -> Ints:
    x, y = places.T
    height = (y + 0.35 * (x - 0.4) ** 2 - 0.12) / 0.84
    return np.clip(height * N_LAYERS, 0, N_LAYERS - 1).astype(int)


def _domains(places: Floats) -> Ints:
    """-1 off the tissue, and the last number in the deposit."""
    x, y = places.T
    domains = np.where(np.hypot(x - 0.66, y - 0.45) < 0.12, N_LAYERS, _layers(places))
    return np.where(np.abs(x - 0.5) ** 3 + np.abs(y - 0.5) ** 3 < 0.44**3, domains, -1)


def _stain(size: int, rng: np.random.Generator) -> Pixels:
    places = np.mgrid[:size, :size][::-1].reshape(2, -1).T / size
    domains = _domains(places).reshape(size, size)
    density = np.append(np.linspace(0.008, 0.02, N_LAYERS), [0.01, 0])[domains]
    nuclei = ndimage.gaussian_filter((rng.random(domains.shape) < density).astype(float), 1.1)
    cover = np.clip(8 * nuclei, 0, 1)[..., None]
    base = np.array([EOSIN] * N_LAYERS + [DEPOSIT, GLASS])[domains]
    pixels = (1 - cover) * base + cover * NUCLEUS + rng.normal(0, 2, (size, size, 3))
    return pixels.clip(0, 255).astype(np.uint8)
