"""A Gaussian mixture with one shared full covariance: mclust's EEE model.

The points' second moment is formed once, so that an EM step is two thin matrix products. Every
function takes memberships as starts × clusters × spots and runs the starts together.
"""

from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.core.arrays import Floats, Ints

# Smaller log-odds would only produce denormal numbers, which are slow.
LOWEST_LOG_ODDS = -40.0


@dataclass(frozen=True)
class Mixtures:
    """One fitted mixture for each start."""

    weights: Floats
    means: Floats
    covariances: Floats

    def pick(self, starts: Ints) -> Mixtures:
        return Mixtures(self.weights[starts], self.means[starts], self.covariances[starts])

    def predict(self, points: Floats) -> Floats:
        """Posterior memberships."""
        return _posterior(self, points.T)[0]


@dataclass(frozen=True)
class Fit:
    mixtures: Mixtures
    memberships: Floats
    log_likelihoods: Floats


def refine_mixtures(
    points: Floats, memberships: Floats, n_steps: int, shrinkage: float
) -> Mixtures:
    """A fixed number of EM steps from `memberships`. It skips the cost of the likelihood."""
    transposed, moment = np.ascontiguousarray(points.T), second_moment(points)
    mixtures = estimate(points, memberships, moment, shrinkage)
    for _ in range(n_steps - 1):
        mixtures = estimate(points, _posterior(mixtures, transposed)[0], moment, shrinkage)
    return mixtures


def fit_mixtures(
    points: Floats, memberships: Floats, *, max_steps: int, tolerance: float = 0.0
) -> Fit:
    """Run EM from `memberships` until no start's mean log-likelihood gains `tolerance`."""
    n_points, n_dimensions = points.shape
    transposed = np.ascontiguousarray(points.T)
    moment = second_moment(points)
    previous = np.full(len(memberships), -np.inf)
    for _ in range(max_steps):
        mixtures = estimate(points, memberships, moment, 0.0)
        memberships, peak, total = _posterior(mixtures, transposed)
        linear_part = (peak + np.log(total)).mean(axis=(1, 2), dtype=np.float64)
        quadratic = np.trace(np.linalg.solve(mixtures.covariances, moment), axis1=1, axis2=2)
        log_volume = np.linalg.slogdet(mixtures.covariances)[1] + n_dimensions * np.log(2 * np.pi)
        mean_log_likelihood = linear_part - (quadratic + log_volume) / 2
        if np.abs(mean_log_likelihood - previous).max() < tolerance:
            break
        previous = mean_log_likelihood
    return Fit(mixtures, memberships, n_points * mean_log_likelihood)


def best_mixture(
    points: Floats, n_clusters: int, *, n_starts: int, rng: np.random.Generator
) -> Mixtures:
    """The most likely of several k-means starts.

    The model ignores the columns' scales, so the starts must too. They are made in the space
    that mclust starts from: standardised, and then half whitened.
    """
    centred = points - points.mean(axis=0)
    axes, sizes, _ = np.linalg.svd(
        centred / np.maximum(centred.std(axis=0), 1e-12), full_matrices=False
    )
    starts = kmeans(axes * np.sqrt(sizes), n_clusters, n_starts=n_starts, n_steps=10, rng=rng)[0]
    fit = fit_mixtures(points, starts, max_steps=200, tolerance=1e-5)
    return fit.mixtures.pick(np.array([fit.log_likelihoods.argmax()]))


def second_moment(points: Floats) -> Floats:
    precise = points.astype(np.float64, copy=False)
    return precise.T @ precise / len(points)


def estimate(points: Floats, memberships: Floats, moment: Floats, shrinkage: float) -> Mixtures:
    """The M step. `moment` is `second_moment(points)`."""
    n_starts, n_clusters, n_points = memberships.shape
    sizes = memberships.sum(axis=2).astype(np.float64) + 1e-10
    sums = (memberships.reshape(-1, n_points) @ points).reshape(n_starts, n_clusters, -1)
    means = sums / sizes[..., None]
    within = moment - means.transpose(0, 2, 1) @ sums / n_points
    # Rounding in the subtraction must not make a covariance singular.
    floor = 100 * np.finfo(points.dtype).eps * np.trace(moment) + 1e-30
    covariances = shrink(within, shrinkage) + floor * np.eye(len(moment))
    return Mixtures(sizes / n_points, means, covariances)


def shrink(covariances: Floats, shrinkage: float) -> Floats:
    """Move covariances towards a sphere of the same mean variance."""
    n_dimensions = covariances.shape[-1]
    variance = np.trace(covariances, axis1=-2, axis2=-1)[..., None, None] / n_dimensions
    return (1 - shrinkage) * covariances + shrinkage * variance * np.eye(n_dimensions)


def _posterior(mixtures: Mixtures, transposed: Floats) -> tuple[Floats, Floats, Floats]:
    """The E step: memberships, each spot's best log-odds, and its sum of odds relative to that."""
    n_starts, n_clusters, n_dimensions = mixtures.means.shape
    slopes = np.linalg.solve(mixtures.covariances, mixtures.means.transpose(0, 2, 1))
    slopes = slopes.transpose(0, 2, 1)
    offsets = np.log(mixtures.weights) - (slopes * mixtures.means).sum(axis=2) / 2
    odds = slopes.reshape(-1, n_dimensions).astype(transposed.dtype) @ transposed
    odds = odds.reshape(n_starts, n_clusters, -1)
    odds += offsets[..., None].astype(odds.dtype)
    return normalise_odds(odds)


def normalise_odds(odds: Floats) -> tuple[Floats, Floats, Floats]:
    """From log-odds to probabilities, in place, along the clusters' axis. Returns as the E step."""
    peak = odds.max(axis=-2, keepdims=True)
    odds -= peak
    np.exp(np.maximum(odds, LOWEST_LOG_ODDS, out=odds), out=odds)
    total = odds.sum(axis=-2, keepdims=True)
    odds /= total
    return odds, peak, total
