"""Many candidate partitions: mixtures on several views, each merged down to any count."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.clustering.merging import Clusters, merge_path, quality, summarise, whiten
from tissuedomains.clustering.mixture import Mixtures, fit_mixtures, second_moment
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import thread_map
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.graph import Graph

KMEANS_STEPS = 10
EM_STEPS = 15
SHRINKAGE = 0.1
SHARES = (0.5, 1.0)
POWERS = (0.0, 0.6)
MERGE_SHARE = 0.6
MERGE_POWER = 0.0
CYCLE = True


@dataclass(frozen=True)
class View:
    coarse: bool
    share: float
    """Share of the components used."""
    flattening: float
    """Each spot is divided by this power of its length, which plays down depth and outliers."""

    def of(self, embedding: Embedding) -> Floats:
        values = embedding.coarse if self.coarse else embedding.fine
        return flatten(values[:, : leading_width(embedding, self.share)], self.flattening)


def leading_width(embedding, share):
    return max(round(share * embedding.width), min(embedding.width, 8))


def flatten(values, power):
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    return values / (lengths + np.float32(1e-6)) ** np.float32(power)


@dataclass(frozen=True)
class Batch:
    """Several starts of one mixture."""

    view: View
    mixtures: Mixtures
    memberships: Floats
    merged: dict[int, Clusters]
    qualities: dict[int, Floats]


def fit_ensemble(
    embedding: Embedding,
    graph: Graph,
    sizes: Sequence[int],
    n_starts: int,
    rng: np.random.Generator,
) -> list[Batch]:
    whitened = whiten(
        flatten(embedding.local[:, : leading_width(embedding, MERGE_SHARE)], MERGE_POWER)
    )
    moment = second_moment(whitened)
    adjacency = graph.adjacency

    def fit(task: tuple[tuple[View, int], np.random.Generator]) -> Batch:
        (view, size), own_rng = task
        points = view.of(embedding)
        start = kmeans(points, size, n_starts=n_starts, n_steps=KMEANS_STEPS, rng=own_rng)[0]
        fitted = fit_mixtures(points, start, max_steps=EM_STEPS, shrinkage=SHRINKAGE)
        path = merge_path(summarise(fitted.memberships, whitened, adjacency))
        merged = {clusters.sizes.shape[1]: clusters for clusters in path}
        qualities = {count: quality(clusters, moment) for count, clusters in merged.items()}
        return Batch(view, fitted.mixtures, fitted.memberships, merged, qualities)

    views = [View(*parts) for parts in product((False, True), SHARES, POWERS)]
    plan = list(product(views, sizes))
    return list(thread_map(fit, zip(plan, rng.spawn(len(plan)), strict=True)))
