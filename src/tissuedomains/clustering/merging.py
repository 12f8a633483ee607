"""Merging clusters two at a time, in several partitions at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from tissuedomains.clustering.mixture import second_moment, shrink
from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import smooth


@dataclass(frozen=True)
class Clusters:
    """Each array starts with partitions × clusters."""

    sizes: Floats
    sums: Floats
    contacts: Floats | None = None
    """Entry a, b is how much of the surroundings of a's spots is in b."""

    @classmethod
    def of(cls, memberships: Floats, points: Floats, graph: Graph) -> Self:
        n_spots = len(points)
        nearby = smooth(graph.neighbour_mean, memberships.reshape(-1, n_spots).T, 2)
        contacts = memberships @ nearby.reshape(n_spots, len(memberships), -1).swapaxes(0, 1)
        return cls(memberships.sum(axis=2) + 1e-6, memberships @ points, contacts)

    @property
    def means(self) -> Floats:
        return self.sums / self.sizes[..., None]

    @property
    def borders(self) -> Floats:
        return np.zeros((1, 1, 1)) if self.contacts is None else self.contacts

    @property
    def pair_sizes(self) -> Floats:
        return 1 / (1 / self.sizes[:, :, None] + 1 / self.sizes[:, None])

    def regroup(self, groups: Ints) -> Self:
        """In each partition, cluster i joins group `groups[i]`."""
        merge = 1.0 * (groups[:, None] == np.arange(groups.max() + 1)[:, None])
        contacts = None if self.contacts is None else merge @ self.contacts @ merge.mT
        return type(self)(np.matvec(merge, self.sizes), merge @ self.sums, contacts)


def squared_gaps(means: Floats) -> Floats:
    squares = np.vecdot(means, means)
    return np.maximum(squares[:, None] + squares[..., None] - 2 * means @ means.mT, 0)


def ward(clusters: Clusters) -> Floats:
    """The rise in the sum of squares."""
    return squared_gaps(clusters.means) * clusters.pair_sizes


def alike_and_adjoining(clusters: Clusters) -> Floats:
    """Ward's cost, softened for size, and lowered by a long border."""
    borders = clusters.borders + clusters.borders.mT + 0.25
    return ward(clusters) / np.sqrt(clusters.pair_sizes * borders)


def merge_path(clusters: Clusters, costs: Callable[[Clusters], Floats]) -> Iterator[Ints]:
    """Yield each cluster's group in each partition: first its own, and then after each merge."""
    n_partitions, n_clusters = clusters.sizes.shape
    each, groups = np.arange(n_partitions), np.tile(np.arange(n_clusters), (n_partitions, 1))
    yield groups
    for count in range(n_clusters, 1, -1):
        prices = np.where(np.tri(count, dtype=bool), np.inf, costs(clusters))
        firsts, seconds = np.divmod(prices.reshape(n_partitions, -1).argmin(axis=1), count)
        targets = np.arange(count) - (np.arange(count) > seconds[:, None])
        targets[each, seconds] = firsts
        clusters, groups = clusters.regroup(targets), targets[each[:, None], groups]
        yield groups


def whiten(points: Floats) -> Floats:
    centred = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(shrink(second_moment(centred), constants.SHRINKAGE))
    return centred @ (axes / np.sqrt(np.maximum(variances, 1e-30))).astype(points.dtype)
