"""What a result holds about each spot, in the units that the guided method compares them in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from tissuedomains.clustering.ordering import overlaid
from tissuedomains.core.arrays import Floats, Ints, Sparse
from tissuedomains.spatial.graph import Graph, normalise_rows
from tissuedomains.spatial.sampling import even_rows
from tissuedomains.spatial.smoothing import smooth

WIDE_STEPS = 8
# Means, variances and mixtures are estimated from about this many spots.
SAMPLE = 10_000


@dataclass(frozen=True)
class Evidence:
    """In `local`, `fine` and `wide`, each modality has a mean squared length of 1."""

    local: Floats
    fine: Floats
    wide: Floats
    votes: Floats
    """Of unit length."""
    places: Floats
    sections: Ints
    smoother: Sparse
    modalities: list[str]
    owners: Ints
    """Each column's modality."""
    shares: Floats
    """Each modality's share of the variance of the unguided embedding."""
    means: Floats
    units: Floats
    """What was taken from the columns of `local` and `wide`, and what they were divided by."""
    section_size: float

    @property
    def size(self) -> int:
        return len(self.local)

    def sample(self, wanted: Ints) -> Ints:
        return np.union1d(even_rows(self.size, SAMPLE), wanted)

    def around(self, rows: Ints, count: int) -> Ints:
        """`rows`, the spots within two steps of them, and `count` others from everywhere."""
        near = self.smoother[self.smoother[rows].indices].indices
        return np.union1d(even_rows(self.size, count), near)

    def among(self, rows: Ints) -> Self:
        names = ("local", "fine", "wide", "votes", "places", "sections")
        smoother = normalise_rows(self.smoother[rows][:, rows])
        return replace(self, smoother=smoother, **{one: getattr(self, one)[rows] for one in names})


def gather_evidence(
    embedding: Floats,
    components: Floats,
    votes: Floats,
    modalities: Sequence[str],
    coordinates: Sequence[Floats],
    graph: Graph,
) -> Evidence:
    """`modalities` names each column's, and `coordinates` holds those of each section in turn."""
    owners, names = pd.factorize(np.asarray(modalities))
    rows, sizes = even_rows(len(embedding), SAMPLE), [len(own) for own in coordinates]
    scales = [values.astype(np.float32) for values in (components, embedding)]
    scales.append(widened(scales[1], graph.smoother))
    means = np.array([values[rows].mean(axis=0) for values in scales])
    variances = np.array([np.bincount(owners, values[rows].var(axis=0)) for values in scales])
    variances += 1e-12 * (variances.max() or 1)
    units = np.sqrt(variances[:, owners], dtype=np.float32)
    for values, mean, unit in zip(scales, means, units, strict=True):
        values -= mean
        values /= unit
    votes = votes.astype(np.float32)
    votes /= np.sqrt(np.vecdot(votes, votes)).clip(1e-6)[:, None]
    return Evidence(
        local=scales[0],
        fine=scales[1],
        wide=scales[2],
        votes=votes,
        places=overlaid(coordinates).astype(np.float32),
        sections=np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
        smoother=graph.smoother,
        modalities=list(names),
        owners=owners,
        shares=variances[1] / variances[1].sum(),
        means=means[::2].ravel(),
        units=units[::2].ravel(),
        section_size=float(np.mean(sizes)),
    )


def widened(embedding: Floats, smoother: Sparse) -> Floats:
    return smooth(smoother, embedding, WIDE_STEPS)
