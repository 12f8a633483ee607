"""What the page says of each domain: size, markers, quality and findings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from tissuedomains.analysis.agreement import score
from tissuedomains.analysis.markers import RankSums, best_markers, rank_sums
from tissuedomains.api.explain import Shapes
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.outputs.report.findings import findings, structure_findings
from tissuedomains.outputs.report.packing import Json
from tissuedomains.outputs.report.section import Contents

LISTED_MARKERS = 10
SHALLOW, MITOCHONDRIAL, UNSURE = 1 / 3, 2.0, 0.5


@dataclass(frozen=True)
class Describer:
    """Totals are taken once, by leaf, and then serve every grouping of the leaves."""

    contents: Contents
    leaves: Ints
    """Each row's leaf, or -1."""
    n_leaves: int
    labels: Ints
    """The codes of the domains that `shapes` measured. The leaves nest in them."""
    shapes: Shapes
    is_marked: Bools
    known_sums: Sequence[RankSums] | None = None
    _medians: dict[bytes, dict[str, float]] = field(default_factory=dict)

    @cached_property
    def rank_sums(self) -> Sequence[RankSums]:
        return self.known_sums or [
            rank_sums(pool.expression, self.leaves[pool.rows[0]], self.n_leaves)
            for pool in self.contents.pools
        ]

    @cached_property
    def _sizes(self) -> Ints:
        return np.bincount(self.leaves + 1, minlength=self.n_leaves + 1)[1:]

    @cached_property
    def _parents(self) -> Ints:
        parents = np.zeros(self.n_leaves + 1, int)
        parents[self.leaves] = self.labels
        return parents[:-1]

    @cached_property
    def _areas(self) -> Floats:
        """Each leaf gets its domain's area in proportion to its spots."""
        measured = self.shapes.domains
        each = measured["area"] / measured["spots"].clip(lower=1)
        return self._sizes * each.to_numpy()[self._parents]

    @cached_property
    def _structures(self) -> dict[int, Json]:
        return structure_findings(self.contents, self.shapes.territory, self.labels)

    def describe(self, groups: Ints, confidence: Floats) -> Json:
        """For the domains in which leaf i has the code `groups[i]`."""
        labels, count = np.append(groups, -1)[self.leaves], int(groups.max()) + 1
        markers, found = self._markers(groups, count), findings(self.contents, labels, count)
        overall = self._quality(self._sizes > 0)
        domains: list[Json | None] = []
        for code in range(count):
            if not (own := (groups == code) & (self._sizes > 0)).any():
                domains.append(None)
                continue
            if len(parents := np.unique(self._parents[own])) == 1 and not self._is_part(own):
                found[code].append(self._structures[parents[0]])
            facts = self._quality(own) | {"confidence": _median(confidence[labels == code])}
            doubts = {
                "it has few counts": facts.get("counts", np.inf)
                < SHALLOW * overall.get("counts", 0),
                "it has many mitochondrial counts": facts.get("mitochondrial", 0)
                > max(MITOCHONDRIAL * overall.get("mitochondrial", 0), 0.1),
                "its confidence is low": facts["confidence"] < UNSURE,
            }
            domains.append(
                facts
                | {"area": self._area(own), "markers": markers[code], "findings": found[code]}
                | {"doubts": [doubt for doubt, holds in doubts.items() if holds]}
            )
        return {"domains": domains, "scores": self._scores(labels)}

    def _quality(self, leaves: Bools) -> dict[str, float]:
        if (key := leaves.tobytes()) not in self._medians:
            rows = np.append(leaves, False)[self.leaves]
            medians = {name: _median(one[rows]) for name, one in self.contents.quality.items()}
            self._medians[key] = {name: one for name, one in medians.items() if np.isfinite(one)}
        return self._medians[key]

    def _is_part(self, leaves: Bools) -> bool:
        """Whether they leave out some of a measured domain that they lie in."""
        kin = np.isin(self._parents, self._parents[leaves]) & (self._sizes > 0)
        return bool((kin & ~leaves).any())

    def _area(self, leaves: Bools) -> str:
        area = self._areas[leaves].sum()
        if self.shapes.unit == "µm":
            return f"{'about ' * self._is_part(leaves)}{area / 1e6:,.3g} mm²"
        return f"{area / (self._areas.sum() or 1):.0%} of the area"

    def _markers(self, groups: Ints, count: int) -> list[list[Json]]:
        listed: list[list[Json]] = [[] for _ in range(count)]
        shown = {"fold": "log2_fold_change", "inside": "share_inside", "outside": "share_outside"}
        for pool, sums in zip(self.contents.pools, self.rank_sums, strict=True):
            best, statistics = best_markers(sums.regroup(groups), LISTED_MARKERS)
            for code, features in enumerate(best):
                listed[code] += [
                    {"name": str(pool.genes[feature]), "assay": pool.assay}
                    | {
                        name: round(float(statistics[column][code, feature]), 2)
                        for name, column in shown.items()
                    }
                    for feature in features
                ]
        return listed

    def _scores(self, labels: Ints) -> Json | None:
        if (reference := self.contents.sample.reference) is None:
            return None
        reference = reference.mask(self.is_marked)
        return score(pd.Series(labels, reference.index), reference) if reference.count() else None


def _median(values: Floats) -> float:
    known = values[~np.isnan(values)].astype(np.float32)
    return round(float(np.median(known)), 3) if len(known) else np.nan
