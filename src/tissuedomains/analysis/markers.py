"""Wilcoxon's rank-sum test of each group against the rest, for every feature at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtr

from tissuedomains.core.arrays import Floats, Ints, Sparse
from tissuedomains.core.parallel import thread_map

# Few enough to stay in the CPU's cache.
VALUES_AT_A_TIME = 100_000
MAX_GROUPS = 256


@dataclass(frozen=True)
class RankSums:
    """Groups × features totals. They add up, so merged groups need no new ranking."""

    sizes: Floats
    ranks: Floats
    values: Floats
    detections: Floats
    ties: Floats
    """For each feature, the sum of t³ − t over its runs of t equal values."""

    def regroup(self, groups: Ints) -> RankSums:
        merge = 1.0 * (groups == np.arange(groups.max() + 1)[:, None])
        totals = (self.sizes, self.ranks, self.values, self.detections)
        sizes, ranks, values, detections = (merge @ total for total in totals)
        return RankSums(sizes, ranks, values, detections, self.ties)

    def reindexed(self, groups: Ints, features: Ints) -> RankSums:
        """These groups and features, in this order. The group -1 is empty."""
        ranks, values, detections = (
            np.vstack([total, 0 * total[:1]])[groups][:, features]
            for total in (self.ranks, self.values, self.detections)
        )
        return RankSums(
            np.append(self.sizes, 0)[groups], ranks, values, detections, self.ties[features]
        )

    def terms(self) -> Floats:
        """What the test adds up over sections. Van Elteren's weight is 1 / (n + 1)."""
        n, inside = self.sizes.sum(), self.sizes[:, None]
        variances = inside * (n - inside) / 12 * (n + 1 - self.ties / max(n * (n - 1), 1))
        parts = (
            (self.ranks - inside * (n + 1) / 2) / (n + 1),
            np.where(variances > 1e-6, variances, 0) / (n + 1) ** 2,
            inside * (n - inside) / (n + 1),
            inside,
            self.values,
            self.detections,
        )
        return np.array(np.broadcast_arrays(*parts))


def rank_sums(expression: Sparse, labels: Ints, n_groups: int) -> RankSums:
    """`expression` is non-negative float32, and `labels` are codes below `MAX_GROUPS`."""
    sizes = np.bincount(labels, minlength=n_groups).astype(float)
    columns, codes = expression.tocsc(), labels.astype(np.uint8)
    starts = np.searchsorted(columns.indptr, np.arange(0, columns.nnz, VALUES_AT_A_TIME))
    spans = [slice(*pair) for pair in pairwise(np.unique([0, *starts, columns.shape[1]]))]
    parts = list(thread_map(lambda span: _of_columns(columns[:, span], codes, sizes), spans))
    return RankSums(
        sizes, *(np.concatenate(totals, axis=-1) for totals in zip(*parts, strict=True))
    )


def _of_columns(expression: Sparse, labels: Ints, sizes: Floats) -> tuple[Floats, ...]:
    """One sort ranks every feature: positive floats order as their bits do."""
    n_spots, n_features = expression.shape
    keys = np.repeat(np.arange(n_features, dtype=np.uint64) << 40, np.diff(expression.indptr))
    keys |= expression.data.view(np.uint32).astype(np.uint64) << 8
    keys |= labels[expression.indices]
    keys.sort()
    features, groups = (keys >> 40).astype(np.intp), (keys & 255).astype(np.intp)
    keys >>= 8
    starts = np.flatnonzero(np.diff(keys, prepend=np.uint64(2**63)))
    runs = np.diff(starts, append=len(keys))
    stored = np.diff(expression.indptr)
    # A feature's stored values end at rank n, whatever the number of zeros below them.
    run_ranks = starts + (runs + 1) / 2 + (n_spots - np.cumsum(stored))[features[starts]]
    cells = groups * n_features + features

    def total(weights: Floats | None) -> Floats:
        return (
            np.bincount(cells, weights, len(sizes) * n_features)
            .reshape(len(sizes), -1)
            .astype(float)
        )

    detections, zeros = total(None), (n_spots - stored).astype(float)
    ranks = total(np.repeat(run_ranks, runs)) + (sizes[:, None] - detections) * (zeros + 1) / 2
    ties = (
        np.bincount(features[starts], (np.square(runs, dtype=float) - 1) * runs, n_features)
        + zeros**3
        - zeros
    )
    return ranks, total(keys.astype(np.uint32).view(np.float32)), detections, ties


def marker_table(
    sections: Iterable[RankSums], groups: pd.Index, features: pd.Index
) -> pd.DataFrame:
    """A row for each group and feature, the best markers of each group first.

    Spots are compared only within their section, so that a batch effect makes no marker.
    """
    excess, variances, pairs, sizes, values, detections = reduce(
        np.add, map(RankSums.terms, sections)
    )
    inside, outside = np.maximum(sizes, 1), np.maximum(sizes.sum(axis=0) - sizes, 1)
    scores = excess / np.sqrt(np.where(variances > 0, variances, np.inf))
    means = [
        np.expm1(total) + 1e-9
        for total in (values / inside, (values.sum(axis=0) - values) / outside)
    ]
    p_values = 2 * ndtr(-np.abs(scores))
    columns = {
        "score": scores,
        "auc": 0.5 + excess / np.where(pairs > 0, pairs, np.inf),
        "log2_fold_change": np.log2(means[0] / means[1]),
        "share_inside": detections / inside,
        "share_outside": (detections.sum(axis=0) - detections) / outside,
        "p_value": p_values,
        "p_adjusted": benjamini_hochberg(p_values),
    }
    order = np.argsort(-scores, axis=1, kind="stable")
    named = {
        "domain": np.repeat(groups, len(features)),
        "rank": np.tile(np.arange(1, len(features) + 1), len(groups)),
        "feature": features[order.ravel()],
    }
    sorted_columns = {
        name: np.take_along_axis(values, order, 1).ravel() for name, values in columns.items()
    }
    return pd.DataFrame(named | sorted_columns)


def benjamini_hochberg(p_values: Floats) -> Floats:
    """Along each row. Importing scipy.stats for this would take longer than the whole test."""
    order = np.argsort(-p_values, axis=1)
    raised = np.take_along_axis(p_values, order, 1) / np.linspace(
        1, 1 / order.shape[1], order.shape[1]
    )
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.minimum.accumulate(raised, axis=1), 1)
    return adjusted
