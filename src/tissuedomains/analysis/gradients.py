"""Where spots lie along an axis of the tissue, and how features change along it."""

import math

import numpy as np

from tissuedomains.analysis.geometry import Territory
from tissuedomains.analysis.structures import connected_runs
from tissuedomains.analysis.totals import Means
from tissuedomains.core.arrays import Floats, Ints

# Stray spots lie beyond these shares of the distances.
FARTHEST = 0.98
STEPS = (1, 2, 2.5, 5, 10)
N_BINS, BINS_PER_LAYER = 30, 4


def signed_distances(
    ground: Territory, coordinates: Floats, labels: Ints, inside: Ints, outside: Ints
) -> Floats:
    """To the border between two sets of labels, and negative inside. The tissue's edge is none.

    NaN for other labels, and where the nearest border is on another piece of tissue.
    """
    distances = np.full(len(labels), np.nan)
    if (border := ground.between(inside, outside)).any():
        rows = np.flatnonzero(np.isin(labels, inside) | np.isin(labels, outside))
        found, pixels = ground.nearest_border(coordinates[rows], border)
        tissue = connected_runs((ground.codes >= 0).view(np.int8))
        is_joined = tissue.pieces_at(pixels) == tissue.pieces_at(
            ground.pixels_of(coordinates[rows])
        )
        distances[rows[is_joined]] = found[is_joined]
    return np.where(np.isin(labels, inside), -distances, distances)


def layer_depths(ground: Territory, coordinates: Floats, labels: Ints, layers: Ints) -> Floats:
    """Layer i spans the depths from i to i + 1, by the distances to its two borders.

    A layer with one border, as the first and last have, reaches to its farthest spots.
    """
    numbers = np.full(len(labels), np.nan)
    for number, code in enumerate(layers):
        numbers[labels == code] = number
    above, below = np.full((2, len(labels)), np.nan)
    for number in range(1, len(layers)):
        if (border := ground.between(layers[:number], layers[number:])).any():
            rows = np.flatnonzero((numbers == number - 1) | (numbers == number))
            found, is_after = (
                ground.nearest_border(coordinates[rows], border)[0],
                numbers[rows] == number,
            )
            above[rows[is_after]], below[rows[~is_after]] = found[is_after], found[~is_after]
    for own, other in ((above, below), (below, above)):
        for number in np.unique(numbers[np.isnan(own) & ~np.isnan(other)]):
            rows = numbers == number
            own[rows] = (np.quantile(other[rows], FARTHEST) - other[rows]).clip(0)
    return numbers + (above / (above + below)).clip(max=1 - 1e-6)


def usual_range(distances: Floats) -> tuple[float, float]:
    """Without the farthest few spots on either side of the border."""
    sides = -distances[distances < 0], distances[distances > 0]
    low, high = (float(np.quantile(side, FARTHEST)) if len(side) else 0.0 for side in sides)
    return -low, high


def round_step(span: float, spacing: float) -> float:
    """A bin's width: a round number, and hardly less than the spots' spacing."""
    wanted = max(span / N_BINS, spacing)
    steps = [step * 10.0 ** math.floor(math.log10(wanted)) for step in STEPS]
    return min(steps, key=lambda step: abs(math.log(step / wanted)))


def peaks(found: Means) -> tuple[Ints, Floats]:
    """Each feature's highest bin, and the share of its variance that the bins explain.

    A bin's mean is lowered by two standard errors first, so that a thinly filled one does not win
    by chance. The share is adjusted for the number of bins, and is about 0 for a flat feature.
    """
    sizes, total = found.sizes[:, None], float(found.sizes.sum())
    errors = np.sqrt(found.variances / sizes.clip(1))
    highest = np.where(sizes > 0, found.means - 2 * errors, -np.inf).argmax(axis=0)
    between = (sizes * np.square(found.means - found.overall)).sum(axis=0)
    explained = between / np.where(found.variances > 1e-12, found.variances * (total - 1), np.inf)
    freedom = max(total - int(np.count_nonzero(sizes)), 1.0)
    return highest, (1 - (1 - explained) * (total - 1) / freedom).clip(0, 1)
