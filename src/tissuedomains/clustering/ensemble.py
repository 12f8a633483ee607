"""Many partitions of the same spots, summed up in a few numbers a spot: its votes.

Two spots' votes have a dot product close to the share of the partitions that put them together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Literal

import numpy as np
from scipy.linalg import block_diag

from tissuedomains.clustering.kmeans import kmeans, one_hot
from tissuedomains.clustering.merging import Clusters, alike_and_adjoining, merge_path, whiten
from tissuedomains.clustering.mixture import Mixtures, refine_mixtures
from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import thread_map
from tissuedomains.embedding.components import leading_axes
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.graph import Graph


@dataclass(frozen=True)
class View:
    scale: Literal["fine", "coarse", "mix"]
    width: int
    """It takes this many leading columns."""
    flattening: float
    """Each spot is divided by this power of its length, which plays down depth and outliers."""

    def of(self, embedding: Embedding) -> Floats:
        values: Floats = getattr(embedding, self.scale)[:, : self.width]
        if self.flattening:
            lengths = np.sqrt(np.vecdot(values, values))[:, None] + np.float32(1e-6)
            values = values / lengths ** np.float32(self.flattening)
        return np.asfortranarray(values, np.float32)


@dataclass(frozen=True)
class Voter:
    view: View
    mixtures: Mixtures
    weights: Floats
    """Votes × (starts · clusters)."""


def cast_votes(voters: Sequence[Voter], embedding: Embedding) -> Floats:
    """Votes × spots."""
    votes = np.zeros((len(voters[0].weights), len(embedding.local)), np.float32)
    for view, alike in groupby(voters, lambda voter: voter.view):
        points = view.of(embedding)
        for voter in alike:
            votes += voter.weights @ voter.mixtures.predict(points).reshape(-1, len(points))
    return votes


def fit_ensemble(
    embedding: Embedding,
    graph: Graph,
    plan: Sequence[tuple[int, Sequence[View]]],
    n_starts: int,
    rng: np.random.Generator,
) -> tuple[list[Voter], Floats]:
    """Fit mixtures of each size on its views, and merge each a little. Also returns the votes.

    The spots must be in an order of their own.
    """
    n_spots, whitened = len(embedding.local), whiten(embedding.local)

    def of_size(task: tuple[tuple[int, Sequence[View]], np.random.Generator]) -> _Fitted:
        (size, views), own_rng = task
        mixtures, each = [], []
        for points in (view.of(embedding) for view in views):
            mixtures.append(_mixtures(points, size, n_starts, own_rng))
            each.append(mixtures[-1].predict(points))
        memberships, kept = np.vstack(each), max(round(constants.KEPT_SHARE * size), 2)
        path = merge_path(Clusters.of(memberships, whitened, graph), alike_and_adjoining)
        merges = np.array([one_hot(own, kept) for own in next(islice(path, size - kept, None))])
        by_view = [block_diag(*own) for own in np.split(merges, len(views))]
        merged = (merges @ memberships).reshape(-1, n_spots)
        return [Voter(*parts) for parts in zip(views, mixtures, by_view, strict=True)], merged

    fitted = list(thread_map(of_size, zip(plan, rng.spawn(len(plan)), strict=True)))
    voters, stacked = [v for own, _ in fitted for v in own], np.vstack([m for _, m in fitted])
    axes = _leading_rows(stacked, rng) / np.float32(np.sqrt(n_starts * len(voters)))
    each = np.hsplit(axes, np.cumsum([len(voter.weights) for voter in voters[:-1]]))
    voters = [
        Voter(v.view, v.mixtures, own @ v.weights) for v, own in zip(voters, each, strict=True)
    ]
    return sorted(voters, key=lambda voter: repr(voter.view)), axes @ stacked


type _Fitted = tuple[list[Voter], Floats]


def _mixtures(points: Floats, size: int, n_starts: int, rng: np.random.Generator) -> Mixtures:
    """Smoothed neighbours repeat each other, so some of the spots teach as much as all."""
    some = points[rng.permutation(len(points))[: constants.MIXTURE_SPOTS]]
    start = kmeans(some, size, n_starts=n_starts, n_steps=constants.MIXTURE_STEPS // 2, rng=rng)[0]
    return refine_mixtures(some, start, constants.MIXTURE_STEPS, constants.SHRINKAGE)


def _leading_rows(stacked: Floats, rng: np.random.Generator) -> Floats:
    """The leading left singular vectors, as rows."""
    basis = stacked[:, rng.permutation(stacked.shape[1])[: 2 * constants.VOTES]]
    basis = np.linalg.qr(stacked @ (stacked.T @ basis))[0]
    scores = basis.T @ stacked
    return (basis @ leading_axes(scores @ scores.T, constants.VOTES)[1]).T
