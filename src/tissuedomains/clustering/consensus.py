"""The partition that the best candidates agree on.

It is k-means on the candidates' stacked memberships. That is linear in the memberships, so the
fitted consensus labels any spot by a weighted vote of the mixtures.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from tissuedomains.clustering.ensemble import Batch, View
from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.clustering.mixture import Mixtures
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import thread_map
from tissuedomains.embedding.components import leading_axes
from tissuedomains.embedding.fusion import Embedding

KEPT_SHARE = 0.5
N_STARTS = 16
SHARPNESS = 6.0
SPOTS_AT_A_TIME = 4096


@dataclass(frozen=True)
class Voter:
    view: View
    mixtures: Mixtures
    weights: Floats
    """Domains × (starts · clusters)."""


@dataclass(frozen=True)
class Consensus:
    voters: Sequence[Voter]
    offsets: Floats

    def predict(self, embedding: Embedding) -> Floats:
        """Domains × spots probabilities."""

        def of_rows(start: int) -> Floats:
            part = embedding.map(lambda values: values[start : start + SPOTS_AT_A_TIME])
            votes = sum(
                voter.weights @ np.vstack(voter.mixtures.predict(voter.view.of(part)))  # type: ignore[call-overload]
                for voter in self.voters
            )
            return softmax(SHARPNESS * (votes + self.offsets[:, None]), axis=0)

        return np.hstack(list(thread_map(of_rows, range(0, len(embedding.local), SPOTS_AT_A_TIME))))


def best_candidates(batches: Sequence[Batch], count: int) -> list[tuple[Batch, Floats]]:
    """Each batch, with the map from its clusters to the domains of its starts that are kept."""
    batches = [batch for batch in batches if count in batch.merged]
    qualities = np.concatenate([batch.qualities[count] for batch in batches])
    bar = np.quantile(qualities, 1 - KEPT_SHARE, method="lower")
    kept = []
    for batch in batches:
        origins = batch.merged[count].origins.astype(np.float32)
        starts = np.eye(len(origins), dtype=np.float32)[batch.qualities[count] >= bar]
        if len(starts):
            kept.append(
                (batch, np.einsum("cs,sdk->cdsk", starts, origins).reshape(len(starts) * count, -1))
            )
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
