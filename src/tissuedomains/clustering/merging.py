"""Merging clusters that look alike and lie together, for several starts at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.mixture import second_moment, shrink
from tissuedomains.core.arrays import Floats, Sparse

# Without shrinkage, whitening would undo the modalities' weights.
WHITENING_SHRINKAGE = 0.02
SIZE_POWER = 0.5
CONTACT_POWER = 0.5
COHERENCE = 2.0
ENTROPY = 0.5


@dataclass(frozen=True)
class Clusters:
    """What merging needs to know of each start's clusters."""

    sizes: Floats
    """Starts × clusters."""
    sums: Floats
    """Starts × clusters × features."""
    contacts: Floats
    """Starts × clusters × clusters: graph edges between them."""
    origins: Floats
    """Starts × clusters × first clusters: marks the clusters that went into each."""

    def combine(self, groups: Floats) -> "Clusters":
        return Clusters(
            (groups @ self.sizes[..., None])[..., 0],
            groups @ self.sums,
            groups @ self.contacts @ groups.transpose(0, 2, 1),
            groups @ self.origins,
        )


def whiten(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(shrink(second_moment(centred), WHITENING_SHRINKAGE))
    return centred @ (axes / np.sqrt(np.maximum(variances, 1e-30))).astype(points.dtype)


def summarise(memberships: Floats, whitened: Floats, adjacency: Sparse) -> Clusters:
    n_starts, n_clusters, _ = memberships.shape
    contacts = np.stack([start @ (adjacency @ start.T) for start in memberships])
    return Clusters(
        memberships.sum(axis=2, dtype=np.float64) + 1e-9,
        (memberships @ whitened).astype(np.float64),
        contacts.astype(np.float64),
        np.tile(np.eye(n_clusters), (n_starts, 1, 1)),
    )


def merge_path(clusters: Clusters) -> Iterator[Clusters]:
    """Yield the clusters, then what is left after each merge, down to one."""
    yield clusters
    n_starts, n_clusters = clusters.sizes.shape
    starts = np.arange(n_starts)
    for count in range(n_clusters, 1, -1):
        firsts, seconds = np.triu_indices(count, 1)
        cheapest = _merge_costs(clusters)[:, firsts, seconds].argmin(axis=1)
        target = np.tile(np.arange(count), (n_starts, 1))
        target -= target > seconds[cheapest, None]
        target[starts, seconds[cheapest]] = firsts[cheapest]
        clusters = clusters.combine(1.0 * (target[:, None] == np.arange(count - 1)[:, None]))
        yield clusters


def _merge_costs(clusters: Clusters) -> Floats:
    """Ward's cost, softened for size and lowered by a long shared border."""
    means = clusters.sums / clusters.sizes[..., None]
    squares = np.square(means).sum(axis=2)
    distances = squares[:, :, None] + squares[:, None] - 2 * means @ means.transpose(0, 2, 1)
    pair_sizes = 1 / (1 / clusters.sizes[:, :, None] + 1 / clusters.sizes[:, None])
    return distances * pair_sizes**SIZE_POWER / (clusters.contacts + 1) ** CONTACT_POWER


def quality(clusters: Clusters, moment: Floats) -> Floats:
    """Each start's log-likelihood per spot: tight in the features, and coherent in the tissue."""
    n_spots = clusters.sizes[0].sum()
    means = clusters.sums / clusters.sizes[..., None]
    within = moment - means.transpose(0, 2, 1) @ clusters.sums / n_spots
    tightness = -np.linalg.slogdet(within + 1e-3 * np.eye(len(moment)))[1] / 2
    contacts = clusters.contacts + 1e-9
    next_label = contacts / contacts.sum(axis=2, keepdims=True)
    coherence = (contacts * np.log(next_label)).sum(axis=(1, 2)) / contacts.sum(axis=(1, 2))
    shares = clusters.sizes / n_spots
    return tightness + COHERENCE * coherence + ENTROPY * (shares * np.log(shares)).sum(axis=1)
