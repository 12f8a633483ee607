"""Merging clusters that look alike and lie together, for several starts at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.mixture import second_moment, shrink
from tissuedomains.core.arrays import Floats
from tissuedomains.spatial.graph import Graph

# Without shrinkage, whitening would undo the modalities' weights.
WHITENING_SHRINKAGE = 0.1
# A border's own means count once they rest on more spots than this.
BORDER_PRIOR = 3.0
# A spot is at a border if the other side is within this many steps.
BORDER_REACH = 3


@dataclass(frozen=True)
class Clusters:
    """What merging needs to know of each start's clusters."""

    borders: Floats
    """Starts × clusters × clusters × (features + 1).

    Entry a, b sums the features of a's spots, and last the spots themselves, each weighted by
    the share of its surroundings that is in b.
    """
    origins: Floats
    """Starts × clusters × first clusters: marks the clusters that went into each."""

    @property
    def contacts(self) -> Floats:
        return self.borders[..., -1]

    @property
    def sizes(self) -> Floats:
        return self.contacts.sum(axis=2)

    @property
    def means(self) -> Floats:
        return self.borders[..., :-1].sum(axis=2) / self.sizes[..., None]

    def combine(self, groups: Floats) -> Clusters:
        n_starts, n_groups, n_clusters = groups.shape
        by_neighbour = (groups[:, None] @ self.borders).reshape(n_starts, n_clusters, -1)
        borders = (groups @ by_neighbour).reshape(n_starts, n_groups, n_groups, -1)
        return Clusters(borders, groups @ self.origins)


def whiten(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(shrink(second_moment(centred), WHITENING_SHRINKAGE))
    return centred @ (axes / np.sqrt(np.maximum(variances, 1e-30))).astype(points.dtype)


def summarise(memberships: Floats, whitened: Floats, graph: Graph) -> Clusters:
    n_starts, n_clusters, n_spots = memberships.shape
    values = np.column_stack([whitened, np.ones(n_spots, whitened.dtype)])
    borders = np.zeros((n_starts, n_clusters, n_clusters, values.shape[1]))
    borders[..., -1] = 1e-9
    for own, sums in zip(memberships, borders, strict=True):
        own = np.where(own > 1e-3, own, 0)
        nearby = own.T
        for _ in range(BORDER_REACH):
            nearby = graph.neighbour_mean @ nearby
        for cluster, weights in enumerate(own):
            rows = np.flatnonzero(weights)
            sums[cluster] += (nearby[rows].T * weights[rows]) @ values[rows]
    return Clusters(borders, np.tile(np.eye(n_clusters), (n_starts, 1, 1)))


def merge_path(clusters: Clusters, fewest: int = 1) -> Iterator[Clusters]:
    """Yield the clusters, and then what is left after each merge."""
    yield clusters
    n_starts, n_clusters = clusters.sizes.shape
    starts = np.arange(n_starts)
    for count in range(n_clusters, fewest, -1):
        firsts, seconds = np.triu_indices(count, 1)
        cheapest = _merge_costs(clusters)[:, firsts, seconds].argmin(axis=1)
        target = np.tile(np.arange(count), (n_starts, 1))
        target -= target > seconds[cheapest, None]
        target[starts, seconds[cheapest]] = firsts[cheapest]
        clusters = clusters.combine(1.0 * (target[:, None] == np.arange(count - 1)[:, None]))
        yield clusters


def _merge_costs(clusters: Clusters) -> Floats:
    """Ward's cost, softened for size, and lowered by a border that is long or gradual."""
    means, sizes, contacts = clusters.means, clusters.sizes, clusters.contacts
    at_border = clusters.borders[..., :-1] + BORDER_PRIOR * means[:, :, None]
    at_border /= contacts[..., None] + BORDER_PRIOR
    gaps = means[:, :, None] - means[:, None]
    distances = np.vecdot(gaps, gaps) + 1e-12
    steps = np.vecdot(at_border - at_border.transpose(0, 2, 1, 3), gaps)
    sharpness = (steps / distances).clip(0.1, 2)
    pair_sizes = 1 / (1 / sizes[:, :, None] + 1 / sizes[:, None])
    lengths = contacts + contacts.transpose(0, 2, 1) + 0.25
    return distances * sharpness * np.sqrt(pair_sizes / lengths)


@dataclass(frozen=True)
class Criterion:
    """Clusters should be tight in the features, and a spot should predict its neighbour's label."""

    coherence: float
    balance: float
    """Weight of the entropy of the clusters' sizes. Coherence alone favours one giant cluster."""

    def quality(self, clusters: Clusters, moment: Floats) -> Floats:
        """Each start's gain per spot over one cluster. `moment` is the features' second moment."""
        means, contacts, sizes = clusters.means, clusters.contacts, clusters.sizes
        n_spots = sizes[0].sum()
        total = moment + 1e-2 * np.eye(len(moment))
        within = total - means.transpose(0, 2, 1) @ (means * sizes[..., None]) / n_spots
        tightness = (np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]) / 2
        surprise = -(contacts * np.log(contacts / sizes[..., None])).sum(axis=(1, 2)) / n_spots
        entropy = -(sizes * np.log(sizes / n_spots)).sum(axis=1) / n_spots
        return tightness - self.coherence * surprise + self.balance * entropy
