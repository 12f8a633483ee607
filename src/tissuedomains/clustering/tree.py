"""The tree that joins the leaves, grown from its root. It does not depend on the count wanted."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.clustering.merging import Clusters, merge_path, squared_gaps
from tissuedomains.clustering.ordering import Layout
from tissuedomains.core import constants
from tissuedomains.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Tree:
    """Each array has a row for each leaf."""

    votes: Floats
    components: Floats
    """The sums of its spots' votes, and of their whitened components."""
    layout: Layout

    def regroup(self, groups: Ints) -> Self:
        merge = one_hot(groups, groups.max() + 1)
        return type(self)(merge @ self.votes, merge @ self.components, self.layout.regroup(groups))

    def levels(self, start: Ints | None = None) -> Iterator[Ints]:
        """Yield each leaf's branch, first as in `start` and then with one branch more each time.

        The branch that divides is the one whose halves are most unlike.
        """
        branches = np.zeros(len(self.votes), int) if start is None else start
        halves: dict[int, tuple[float, Ints]] = {}
        yield branches
        for count in range(branches.max() + 1, len(branches)):
            for branch in sorted(set(range(count)) - halves.keys()):
                inside = np.flatnonzero(branches == branch)
                cost, moved = self._halves(inside)
                halves[branch] = cost, inside[moved]
            branches = branches.copy()
            branches[halves.pop(max(halves, key=lambda branch: halves[branch][0]))[1]] = count
            yield branches

    def _halves(self, inside: Ints) -> tuple[float, Bools]:
        """Join these leaves until two groups are left, and let each leaf choose its side again.

        Without that choice, the borders would follow the chance order of the joins. A leaf that
        is like neither side stays, or the pieces of a rare structure would be drawn apart.
        """
        if len(inside) == 1:
            return -1.0, np.zeros(1, bool)
        votes, sizes = self.votes[inside], self.layout.sizes[inside]
        leaves = Clusters(sizes[None], np.hstack([votes, self.components[inside]])[None])
        sides = next(islice(merge_path(leaves, self._costs), len(inside) - 2, None))[0]
        for _ in inside:
            halves, width = leaves.regroup(sides[None]).means[0], votes.shape[1]
            together = (_directions(votes) @ _directions(halves[:, :width]).T).clip(1e-3, 1)
            gaps = np.linalg.norm(leaves.means[0, :, None, width:] - halves[:, width:], axis=2)
            is_sure = together.max(axis=1) > constants.SURE_LIKENESS
            chosen = np.where(is_sure, (-np.log(together) * gaps).argmin(axis=1), sides)
            if not np.ptp(chosen) or (chosen == sides).all():
                break
            sides = chosen
        return self._costs(leaves.regroup(sides[None]))[0, 0, 1], sides != sides[0]

    def _costs(self, groups: Clusters) -> Floats:
        """High for two groups that are large, and that the partitions seldom put together.

        Partitions also cut uniform tissue, by its noise. So groups with like components cost less.
        """
        votes, components = np.split(groups.means, [self.votes.shape[1]], axis=2)
        together = (_directions(votes) @ _directions(votes).mT).clip(1e-3, 1)
        gaps = squared_gaps(components)
        distinctness = gaps / (gaps + constants.DISTINCT_GAP)
        return -np.log(together) * distinctness * groups.pair_sizes**constants.SIZE_POWER


def _directions(sums: Floats) -> Floats:
    return sums / (np.linalg.norm(sums, axis=-1, keepdims=True) + 1e-30)
