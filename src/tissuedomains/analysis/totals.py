"""Sums by group of spots, which stand in for a section's matrix and combine across sections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tissuedomains.core.arrays import Floats, Ints, Sparse


def members_of(groups: Ints, count: int) -> Sparse:
    """Groups × spots, of ones. Spots in the group -1 are in none."""
    rows = np.flatnonzero(groups >= 0)
    return sparse.csr_array((np.ones(len(rows)), (groups[rows], rows)), (count, len(groups)))


def group_sums(values: Sparse, groups: Ints, count: int) -> Floats:
    """Groups × columns."""
    return (members_of(groups, count) @ values).toarray()


def shares_and_enrichment(amounts: Floats) -> tuple[Floats, Floats]:
    """Of groups × types. Enrichment is NaN for an empty group or an absent type."""
    with np.errstate(invalid="ignore"):
        shares = amounts / amounts.sum(axis=1, keepdims=True)
        return shares, shares / (amounts.sum(axis=0) / amounts.sum())


@dataclass(frozen=True)
class Totals:
    sizes: Floats
    sums: Floats
    """Groups × features."""
    squares: Floats
    detections: Floats
    """Both by feature."""

    def reindexed(self, groups: Ints, features: Ints) -> Totals:
        """These groups and features, in this order. A -1 is an empty one."""
        sizes, sums, squares, detections = (
            np.pad(total, (0, 1))
            for total in (self.sizes, self.sums, self.squares, self.detections)
        )
        return Totals(
            sizes[groups], sums[groups][:, features], squares[features], detections[features]
        )


def group_totals(values: Sparse, groups: Ints, count: int) -> Totals:
    if (groups < 0).any():
        values, groups = values[groups >= 0], groups[groups >= 0]
    return Totals(
        np.bincount(groups, minlength=count).astype(float),
        group_sums(values, groups, count),
        np.bincount(values.indices, np.square(values.data, dtype=float), values.shape[1]),
        np.bincount(values.indices, minlength=values.shape[1]).astype(float),
    )


@dataclass(frozen=True)
class Means:
    sizes: Floats
    means: Floats
    """Groups × features."""
    overall: Floats
    variances: Floats
    detections: Floats
    """These three are by feature, over all spots."""


def group_means(sections: Sequence[Totals]) -> Means:
    """Least squares for a mean in each group plus a shift in each section.

    So a group that is large in one section does not take on that section's batch effect. A light
    penalty on the shifts leaves a difference with the groups where nothing tells the two apart.
    """
    spots = np.array([one.sizes for one in sections])
    sizes, total = spots.sum(axis=0), max(float(spots.sum()), 2.0)
    sums = np.sum([one.sums for one in sections], axis=0)
    shares = spots / sizes.clip(1)
    excess = np.array([one.sums.sum(axis=0) for one in sections]) - shares @ sums
    shifts = np.linalg.solve(np.diag(spots.sum(axis=1) + 1) - shares @ spots.T, excess)
    shifts -= spots.sum(axis=1) @ shifts / total
    overall, squares = sums.sum(axis=0) / total, np.sum([one.squares for one in sections], axis=0)
    return Means(
        sizes,
        (sums - spots.T @ shifts) / sizes.clip(1)[:, None],
        overall,
        (squares - total * overall**2).clip(0) / (total - 1),
        np.sum([one.detections for one in sections], axis=0),
    )
