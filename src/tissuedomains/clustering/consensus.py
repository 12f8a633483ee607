"""The partition that the best candidates agree on.

It is k-means on the candidates' stacked memberships. That is linear in the memberships, so the
fitted consensus labels any spot by a weighted vote of the mixtures.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from tissuedomains.clustering.ensemble import Batch, View
from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.clustering.mixture import Mixtures
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.embedding.components import leading_axes
from tissuedomains.embedding.fusion import Embedding

KEPT_SHARE = 0.5
N_STARTS = 16
# A smaller domain gains weight, or k-means would give it up for a band along a long border, on
# which the candidates differ.
SMALL_SHARE, TINY_SHARE = 0.015, 0.004
SHARPNESS = 6.0
SPOTS_AT_A_TIME = 8192


@dataclass(frozen=True)
class Voter:
    view: View
    mixtures: Mixtures
    weights: Floats
    """Domains × (starts · clusters)."""


@dataclass(frozen=True)
class Consensus:
    voters: list[Voter]
    offsets: Floats

    def predict(self, embedding: Embedding) -> Floats:
        """Domains × spots probabilities."""

        def of_rows(span: slice) -> Floats:
            part, votes = embedding.rows(span), self.offsets[:, None]
            for view, voters in groupby(self.voters, lambda voter: voter.view):
                points = np.asfortranarray(view.of(part))
                for voter in voters:
                    memberships = voter.mixtures.predict(points)
                    votes = votes + voter.weights @ memberships.reshape(-1, len(points))
            return softmax(SHARPNESS * votes, axis=0)

        return np.hstack(list(thread_map(of_rows, spans(len(embedding.local), SPOTS_AT_A_TIME))))


def best_candidates(batches: Sequence[Batch], count: int) -> list[tuple[Batch, Floats]]:
    """Each batch's starts that are kept, with the map from their clusters to their domains."""
    batches = [batch for batch in batches if count in batch.merged]
    qualities = np.concatenate([batch.qualities[count] for batch in batches])
    bar = np.quantile(qualities, 1 - KEPT_SHARE, method="lower")
    kept = []
    for batch in batches:
        if len(starts := np.flatnonzero(batch.qualities[count] >= bar)):
            merge = block_diag(*batch.merged[count].origins[starts]).astype(np.float32)
            mixtures, memberships = batch.mixtures.pick(starts), batch.memberships[starts]
            shares = merge @ memberships.mean(axis=2).ravel()
            merge *= (SMALL_SHARE / shares.clip(TINY_SHARE, SMALL_SHARE))[:, None]
            kept.append((replace(batch, mixtures=mixtures, memberships=memberships), merge))
    return kept


def stacked_memberships(candidates: Sequence[tuple[Batch, Floats]]) -> Floats:
    """(Candidates · domains) × spots."""
    return np.vstack(
        [merge @ batch.memberships.reshape(merge.shape[1], -1) for batch, merge in candidates]
    )


def fit_consensus(batches: Sequence[Batch], count: int, rng: np.random.Generator) -> Consensus:
    candidates = best_candidates(batches, count)
    stacked = stacked_memberships(candidates)
    axes = leading_axes(stacked @ stacked.T, 2 * count)[1] / np.float32(
        np.sqrt(len(stacked) / count)
    )
    points = stacked.T @ axes
    starts, inertia = kmeans(points, count, n_starts=N_STARTS, n_steps=30, rng=rng)
    members = starts[inertia.argmin()]
    centres = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
    ends = np.cumsum([len(merge) for _, merge in candidates])
    voters = [
        Voter(batch.view, batch.mixtures, weights @ merge)
        for (batch, merge), weights in zip(
            candidates, np.hsplit(centres @ axes.T, ends[:-1]), strict=True
        )
    ]
    return Consensus(voters, -np.square(centres).sum(axis=1) / 2)
