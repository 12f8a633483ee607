"""k-means, several starts at a time.

Importing scikit-learn takes longer than a whole default fit, so the few lines live here.
Memberships are laid out starts × clusters × spots, which keeps every reduction contiguous.
"""

import numpy as np

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import spans

SEEDING_TRIALS = 3
POINTS_AT_A_TIME = 16384


def kmeans(
    points: Floats, n_clusters: int, *, n_starts: int, n_steps: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each start's memberships and its within-cluster sum of squares."""
    n_points = len(points)
    centres = _seed_centres(points, n_clusters, n_starts, rng)
    transposed = np.ascontiguousarray(points.T)
    for _ in range(n_steps):
        closeness = (centres.reshape(-1, points.shape[1]) @ transposed).reshape(
            n_starts, n_clusters, n_points
        )
        closeness -= np.square(centres).sum(axis=2, keepdims=True) / 2
        best = closeness.max(axis=1, keepdims=True)
        members = (closeness == best).astype(points.dtype)
        sums = (members.reshape(-1, n_points) @ points).reshape(centres.shape)
        previous, centres = centres, sums / np.maximum(members.sum(axis=2, keepdims=True), 1)
        if np.array_equal(previous, centres):
            break
    inertia = np.square(points).sum(dtype=np.float64) - 2 * best.sum(axis=(1, 2), dtype=np.float64)
    return members / members.sum(axis=1, keepdims=True), inertia


def kmeans_centres(points: Floats, n_clusters: int, rng: np.random.Generator) -> Floats:
    """The centres of one start, without those that won no point."""
    members = kmeans(points, n_clusters, n_starts=1, n_steps=10, rng=rng)[0][0]
    members = members[members.any(axis=1)]
    return members @ points / members.sum(axis=1, keepdims=True)


def _seed_centres(
    points: Floats, n_clusters: int, n_starts: int, rng: np.random.Generator
) -> Floats:
    """Greedy k-means++."""
    n_points = len(points)
    squares = np.square(points).sum(axis=1)

    def distances_to(rows: Ints) -> Floats:
        products = (points[rows.ravel()] @ points.T).reshape(*rows.shape, n_points)
        return np.maximum(squares - 2 * products + squares[rows][..., None], 0)

    starts = np.arange(n_starts)
    chosen = [rng.integers(n_points, size=n_starts)]
    nearest = distances_to(chosen[0])
    for _ in range(1, n_clusters):
        cumulative = np.cumsum(nearest, axis=1)
        trials = np.array(
            [np.searchsorted(row, rng.random(SEEDING_TRIALS) * row[-1]) for row in cumulative]
        ).clip(max=n_points - 1)
        outcomes = np.minimum(nearest[:, None], distances_to(trials))
        winners = outcomes.sum(axis=2).argmin(axis=1)
        nearest = outcomes[starts, winners]
        chosen.append(trials[starts, winners])
    return points[np.stack(chosen, axis=1)]


def one_hot(labels: Ints, n_clusters: int) -> Floats:
    """Clusters × spots memberships of hard labels."""
    return (labels == np.arange(n_clusters)[:, None]).astype(np.float32)


def nearest_centre(points: Floats, centres: Floats) -> Ints:
    halves = np.vecdot(centres, centres) / 2
    parts = (points[span] @ centres.T - halves for span in spans(len(points), POINTS_AT_A_TIME))
    return np.concatenate([part.argmax(axis=1) for part in parts])
