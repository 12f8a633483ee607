"""Labelling spots by the ensemble's votes.

Small groups of spots that vote alike are the leaves of a tree. A spot belongs to the leaf nearest
to its votes, and a domain is a branch.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tissuedomains.clustering.ensemble import Voter, cast_votes
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.kmeans import kmeans_centres, nearest_centre, one_hot
from tissuedomains.clustering.merging import squared_gaps
from tissuedomains.clustering.mixture import normalise_odds
from tissuedomains.clustering.tree import Tree
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.embedding.fusion import Embedding

SPOTS_AT_A_TIME = 4096


@dataclass(frozen=True)
class Leaves:
    slopes: Floats
    offsets: Floats
    """A leaf's log-odds are its row of slopes times a spot's votes, plus its offset."""

    @classmethod
    def fit(cls, votes: Floats, count: int, sharpness: float, rng: np.random.Generator) -> Self:
        centres = kmeans_centres(votes, count, rng)
        # Rounding would decide between two that are all but equal, and differently each time.
        centres = centres[~np.tril(squared_gaps(centres[None])[0] < 1e-4, -1).any(axis=1)]
        centres = centres[np.unique(nearest_centre(votes, centres))]
        return cls(sharpness * centres, -sharpness * np.vecdot(centres, centres) / 2)

    def scores(self, votes: Floats) -> Floats:
        """Leaves × spots, from spots × votes."""
        return self.slopes @ votes.T.astype(np.float32) + self.offsets[:, None]

    def domains(self, votes: Floats, branches: Ints) -> Domains:
        """A spot has the branch of its best leaf. A branch's probability is that of its leaves."""
        merge = one_hot(branches, branches.max() + 1)
        found = Domains(np.empty(len(votes), int), np.empty((len(merge), len(votes)), np.float32))

        def fill(span: slice) -> None:
            scores = self.scores(votes[span])
            found.labels[span] = branches[scores.argmax(axis=0)]
            found.probabilities[:, span] = merge @ normalise_odds(scores)[0]

        list(thread_map(fill, spans(len(votes), SPOTS_AT_A_TIME)))
        return found


@dataclass(frozen=True)
class Consensus:
    voters: list[Voter]
    leaves: Leaves
    branches: Ints
    """Each leaf's cluster."""
    tree: Tree | None
    """A model of format 1 has none."""

    def predict(self, embedding: Embedding) -> tuple[Domains, Floats]:
        """Also returns the votes, as spots × votes."""
        shape = len(embedding.local), self.leaves.slopes.shape[1]
        # Results keep half precision, and their recut must find the same leaves.
        votes = np.empty(shape, np.float16 if self.tree else np.float32)

        def fill(span: slice) -> None:
            votes[span] = cast_votes(self.voters, embedding.rows(span)).T

        list(thread_map(fill, spans(len(votes), SPOTS_AT_A_TIME)))
        return self.leaves.domains(votes, self.branches), votes
