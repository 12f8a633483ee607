"""Coarser and finer domains that nest in the ones found."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.kmeans import kmeans, one_hot
from tissuedomains.clustering.merging import merge_path, summarise, whiten
from tissuedomains.clustering.mixture import fit_mixtures
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.sampling import spread_sample

SPLIT_SAMPLE = 10_000
SPLIT_STARTS = 8


@dataclass(frozen=True)
class Domains:
    labels: Ints
    """Codes from 0, each of them used."""
    probabilities: Floats
    """Domains × spots."""

    @property
    def count(self) -> int:
        return len(self.probabilities)

    @property
    def members(self) -> Floats:
        return one_hot(self.labels, self.count)

    def regroup(self, groups: Ints) -> "Domains":
        """Give domain i the code `groups[i]`."""
        return Domains(groups[self.labels], one_hot(groups, groups.max() + 1) @ self.probabilities)


def without_empty(labels: Ints, probabilities: Floats) -> Domains:
    used, codes = np.unique(labels, return_inverse=True)
    return Domains(codes, probabilities[used])


def coarsen(domains: Domains, count: int, points: Floats, graph: Graph) -> Domains:
    path = merge_path(summarise(domains.members[None], whiten(points), graph), count)
    *_, merged = path
    return domains.regroup(merged.origins[0].argmax(axis=0))


def refine(domains: Domains, count: int, points: Floats) -> Domains:
    """Split domains, always the one that gains most, until there are `count` or none can be."""
    halvings = [_halving(points[domains.labels == code]) for code in range(domains.count)]
    while domains.count < count:
        code = max(range(domains.count), key=lambda one: halvings[one][0])
        if halvings[code][0] <= 0:
            break
        domains = _apply(domains, code, halvings[code][1])
        halvings[code] = _halving(points[domains.labels == code])
        halvings.append(_halving(points[domains.labels == domains.count - 1]))
    return domains


def split(domains: Domains, code: int, points: Floats) -> Domains:
    gain, second_half = _halving(points[domains.labels == code])
    return _apply(domains, code, second_half) if gain > 0 else domains


def _halving(points: Floats) -> tuple[float, Floats]:
    """The fall in the sum of squares from a split, and each spot's odds of the second half."""
    points = points - points.mean(axis=0)
    sample = points[spread_sample(points[:, 0], SPLIT_SAMPLE)]
    # A fixed stream makes a result's splits the same whenever they are asked for, so they nest.
    rng = np.random.default_rng(len(sample))
    starts, inertia = kmeans(sample, 2, n_starts=SPLIT_STARTS, n_steps=20, rng=rng)
    fit = fit_mixtures(sample, starts[[inertia.argmin()]], max_steps=10, shrinkage=0.5)
    second = fit.mixtures.predict(points)[0, 1]
    moved = second > 0.5
    if moved.all() or not moved.any():
        return 0.0, second
    gap = points[moved].mean(axis=0) - points[~moved].mean(axis=0)
    return float(gap @ gap * moved.sum() * (1 - moved.mean())), second


def _apply(domains: Domains, code: int, second_half: Floats) -> Domains:
    inside = domains.labels == code
    labels = domains.labels.copy()
    labels[inside] = np.where(second_half > 0.5, domains.count, code)
    share = np.full(len(labels), 0.5, np.float32)
    share[inside] = second_half
    probabilities = np.vstack([domains.probabilities, domains.probabilities[code] * share])
    probabilities[code] *= 1 - share
    return Domains(labels, probabilities)
