"""Coarser and finer domains that nest in the ones found."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise

import numpy as np

from tissuedomains.clustering.kmeans import kmeans, one_hot
from tissuedomains.clustering.merging import Clusters, merge_path, ward
from tissuedomains.clustering.mixture import Mixtures, refine_mixtures
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.sampling import spread_sample

SPLIT_SAMPLE = 10_000
SPLIT_STARTS = 8


@dataclass(frozen=True)
class Domains:
    labels: Ints
    """Codes from 0. One section of several may lack some."""
    probabilities: Floats
    """Domains × spots."""

    @property
    def count(self) -> int:
        return len(self.probabilities)

    @property
    def members(self) -> Floats:
        return one_hot(self.labels, self.count)

    def rows(self, rows: Ints | slice) -> Domains:
        return Domains(self.labels[rows], self.probabilities[:, rows])

    def parts(self, sizes: Iterable[int]) -> list[Domains]:
        return [self.rows(slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]

    def regroup(self, groups: Ints) -> Domains:
        """Give domain i the code `groups[i]`."""
        if np.array_equal(groups, np.arange(self.count)):
            return self
        return Domains(groups[self.labels], one_hot(groups, groups.max() + 1) @ self.probabilities)


def likeliest(probabilities: Floats) -> Domains:
    return Domains(probabilities.argmax(axis=0), probabilities)


def joined_domains(parts: Sequence[Domains]) -> Domains:
    if len(parts) == 1:
        return parts[0]
    labels = np.concatenate([part.labels for part in parts])
    return Domains(labels, np.hstack([part.probabilities for part in parts]))


def without_empty(labels: Ints, probabilities: Floats) -> Domains:
    if (used := np.bincount(labels, minlength=len(probabilities)) > 0).all():
        return Domains(labels, probabilities)
    return Domains((np.cumsum(used) - 1)[labels], probabilities[used])


def coarsenings(domains: Domains, points: Floats) -> Iterator[Ints]:
    """Yield the group of each domain, for one group fewer each time, by Ward's rule."""
    members = domains.members[None]
    path = merge_path(Clusters(members.sum(axis=2), members @ points), ward)
    return (groups[0] for groups in islice(path, 1, None))


@dataclass(frozen=True)
class Split:
    """A rule that divides one domain in two. The second half gets the next code."""

    code: int
    centre: Floats
    halves: Mixtures
    gain: float
    """The fall in the sum of squares."""

    def apply(self, domains: Domains, points: Floats) -> Domains:
        inside = np.flatnonzero(domains.labels == self.code)
        share = np.full(len(points), 0.5, np.float32)
        if len(inside):
            share[inside] = self.halves.predict(points[inside] - self.centre)[0, 1]
        own = domains.probabilities[self.code]
        probabilities = np.vstack([domains.probabilities, own * share])
        probabilities[self.code] *= 1 - share
        return Domains(np.where(share > 0.5, domains.count, domains.labels), probabilities)


def refinements(domains: Domains, points: Floats) -> Iterator[tuple[Split, Domains]]:
    """Split domains, always the one that gains most, for as long as any can be."""
    splits = {code: fit_split(domains, code, points) for code in range(domains.count)}
    while (best := max(splits.values(), key=lambda split: split.gain)).gain > 0:
        domains = best.apply(domains, points)
        yield best, domains
        splits |= {code: fit_split(domains, code, points) for code in (best.code, len(splits))}


def fit_split(domains: Domains, code: int, points: Floats) -> Split:
    inside = np.flatnonzero(domains.labels == code)
    sample = points[inside[spread_sample(points[inside, 0], SPLIT_SAMPLE)]]
    centre = sample.mean(axis=0)
    sample -= centre
    # A fixed stream makes a result's splits the same whenever they are asked for, so they nest.
    rng = np.random.default_rng(len(sample))
    starts, inertia = kmeans(sample, 2, n_starts=SPLIT_STARTS, n_steps=20, rng=rng)
    halves = refine_mixtures(sample, starts[[inertia.argmin()]], n_steps=10, shrinkage=0.5)
    moved = halves.predict(sample)[0, 1] > 0.5
    if moved.all() or not moved.any():
        return Split(code, centre, halves, 0.0)
    gap = sample[moved].mean(axis=0) - sample[~moved].mean(axis=0)
    return Split(code, centre, halves, float(gap @ gap * len(inside) * moved.var()))
