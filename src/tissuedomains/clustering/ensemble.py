"""Many candidate partitions: mixtures on several views, each merged down to the wanted counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.clustering.merging import Clusters, Criterion, merge_path, summarise, whiten
from tissuedomains.clustering.mixture import Mixtures, refine_mixtures, second_moment
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import thread_map
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.graph import Graph

KMEANS_STEPS = 8
EM_STEPS = 20
SHRINKAGE = 0.15
FEWEST_COMPONENTS = 8
# Smoothed neighbours repeat each other, so a mixture learns as much from this many.
SPOTS_PER_CLUSTER = 200


@dataclass(frozen=True)
class View:
    coarse: bool
    share: float
    """Share of the components that it uses."""
    flattening: float
    """Each spot is divided by this power of its length, which plays down depth and outliers."""

    def of(self, embedding: Embedding) -> Floats:
        width = max(round(self.share * embedding.width), FEWEST_COMPONENTS)
        values = (embedding.coarse if self.coarse else embedding.fine)[:, :width]
        lengths = np.linalg.norm(values, axis=1, keepdims=True) + np.float32(1e-6)
        return values / lengths ** np.float32(self.flattening)


VIEWS = [View(*parts) for parts in product((False, True), (0.5, 1.0), (0.0, 0.6))]


@dataclass(frozen=True)
class Batch:
    """Several starts of one mixture, and what each becomes at each count."""

    view: View
    mixtures: Mixtures
    memberships: Floats
    merged: dict[int, Clusters]
    qualities: dict[int, Floats]


def fit_ensemble(
    embedding: Embedding,
    graph: Graph,
    *,
    sizes: Sequence[int],
    counts: Sequence[int],
    criterion: Criterion,
    n_starts: int,
    rng: np.random.Generator,
) -> list[Batch]:
    """Fit mixtures of each size on each view. The spots must be in an order of their own."""
    whitened = whiten(embedding.local)
    moment = second_moment(whitened)

    def fit(task: tuple[tuple[View, int], np.random.Generator]) -> Batch:
        (view, size), own_rng = task
        points = view.of(embedding)
        n_fitted = min(SPOTS_PER_CLUSTER * max(sizes), len(points))
        fitted = points[np.sort(own_rng.choice(len(points), n_fitted, replace=False))]
        start = kmeans(fitted, size, n_starts=n_starts, n_steps=KMEANS_STEPS, rng=own_rng)[0]
        mixtures = refine_mixtures(fitted, start, EM_STEPS, SHRINKAGE)
        memberships = mixtures.predict(points)
        path = merge_path(summarise(memberships, whitened, graph), min(counts))
        merged = {step.sizes.shape[1]: step for step in path if step.sizes.shape[1] in counts}
        qualities = {count: criterion.quality(one, moment) for count, one in merged.items()}
        return Batch(view, mixtures, memberships, merged, qualities)

    plan = list(product(VIEWS, sizes))
    return list(thread_map(fit, zip(plan, rng.spawn(len(plan)), strict=True)))
