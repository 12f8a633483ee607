"""Wilcoxon's rank-sum test of each group against the rest, for every feature at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats, Ints, Sparse
from tissuedomains.core.parallel import thread_map

# Few enough to stay in the CPU's cache.
VALUES_AT_A_TIME = 100_000
MAX_GROUPS = 256
# A few detections in a small group give a huge score by chance, unless the feature is common.
FEWEST_DETECTIONS, COMMON = 5, 0.1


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
            np.pad(self.sizes, (0, 1))[groups], ranks, values, detections, self.ties[features]
        )

    def terms(self) -> Floats:
        """What the test adds up over sections. Van Elteren's weight is 1 / (n + 1)."""
        n, inside = float(self.sizes.sum()), self.sizes[:, None]
        variances = inside * (n - inside) / 12 * (n + 1 - self.ties / max(n * (n - 1), 1.0))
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


def marker_statistics(sections: Iterable[RankSums]) -> dict[str, Floats]:
    """Groups × features arrays. `score` is NaN where a feature is too rare to judge.

    Spots are compared only within their section, so that a batch effect makes no marker.
    """
    excess, variances, pairs, sizes, values, detections = reduce(
        np.add, map(RankSums.terms, sections)
    )
    inside, outside = np.maximum(sizes, 1), np.maximum(sizes.sum(axis=0) - sizes, 1)
    total, seen = values.sum(axis=0), detections.sum(axis=0)
    scores = excess / np.sqrt(np.where(variances > 0, variances, np.inf))
    share_outside = (seen - detections) / outside
    is_fluke = (scores > 0) & (detections < FEWEST_DETECTIONS) & (share_outside < COMMON)
    # A side that never detects a feature gets half a detection, so the ratio stays finite.
    least = total / np.maximum(seen, 1) / 2 / np.maximum(inside, outside) + 1e-30
    within, without = (
        np.expm1(np.maximum(mean, least)) for mean in (values / inside, (total - values) / outside)
    )
    return {
        "score": np.where(is_fluke | (seen < FEWEST_DETECTIONS), np.nan, scores),
        "auc": 0.5 + excess / np.where(pairs > 0, pairs, np.inf),
        "log2_fold_change": np.log2(within / without),
        "share_inside": detections / inside,
        "share_outside": share_outside,
    }


def best_markers(sums: RankSums, count: int) -> tuple[list[Ints], dict[str, Floats]]:
    """Each group's leading features that are raised in it, and the `marker_statistics`."""
    statistics, best = marker_statistics([sums]), list[Ints]()
    for scores in statistics["score"]:
        raised = np.flatnonzero(scores > 0)
        if len(raised) > count:
            raised = raised[scores[raised] >= np.partition(scores[raised], -count)[-count]]
        best.append(raised[np.argsort(-scores[raised], kind="stable")[:count]])
    return best, statistics


def marker_table(
    sections: Iterable[RankSums], groups: pd.Index, features: pd.Index
) -> pd.DataFrame:
    """A row for each group and feature that can be judged, the best of each group first."""
    statistics = marker_statistics(sections)
    order = np.argsort(-statistics["score"], axis=1, kind="stable")
    judged = (~np.isnan(statistics["score"])).sum(axis=1, keepdims=True)
    rows, ranks = np.nonzero(np.arange(len(features)) < judged)
    columns = order[rows, ranks]
    named = {"domain": groups[rows], "rank": ranks + 1, "feature": features[columns]}
    return pd.DataFrame(named | {name: one[rows, columns] for name, one in statistics.items()})
