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
from tissuedomains.embedding.components import principal_components
from tissuedomains.embedding.fusion import Embedding

# A candidate's say grows with its rank. An equal say for the better ones moves more with the seed.
KEPT_SHARE, RANK_POWER = 2 / 3, 2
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
    """Each batch's starts that are kept, with the weighted map from clusters to their domains."""
    batches = [batch for batch in batches if count in batch.merged]
    ordered = np.sort(np.concatenate([batch.qualities[count] for batch in batches]))
    ranks = [
        np.searchsorted(ordered, one.qualities[count], "right") / len(ordered) for one in batches
    ]
    says = [np.where(rank > 1 - KEPT_SHARE, rank**RANK_POWER, 0) for rank in ranks]
    total, kept = np.concatenate(says).sum(), []
    for batch, say in zip(batches, says, strict=True):
        if len(starts := np.flatnonzero(say)):
            merge = block_diag(*batch.merged[count].origins[starts]).astype(np.float32)
            mixtures, memberships = batch.mixtures.pick(starts), batch.memberships[starts]
            shares = merge @ memberships.mean(axis=2).ravel()
            boosts = SMALL_SHARE / shares.clip(TINY_SHARE, SMALL_SHARE)
            merge *= (boosts * np.repeat(np.sqrt(say[starts] / total), count))[:, None]
            kept.append((replace(batch, mixtures=mixtures, memberships=memberships), merge))
    return kept


def stacked_memberships(candidates: Sequence[tuple[Batch, Floats]]) -> Floats:
    """(Candidates · domains) × spots."""
    return np.vstack(
        [merge @ batch.memberships.reshape(merge.shape[1], -1) for batch, merge in candidates]
    )


def fit_consensus(batches: Sequence[Batch], count: int, rng: np.random.Generator) -> Consensus:
    candidates = best_candidates(batches, count)
    stacked = stacked_memberships(candidates).T
    axes = principal_components(stacked, 2 * count, rng).loadings
    points = stacked @ axes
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
