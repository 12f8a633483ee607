"""What each version's domains are. They come from the public calls, so saving changes nothing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from tissuedomains.api.naming import rename
from tissuedomains.api.recut import recut
from tissuedomains.api.refiner import Refiner, Update
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import shallow
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.report.levels import Levels, levels_of
from tissuedomains.outputs.report.packing import Json
from tissuedomains.plotting.colours import UNLABELLED
from tissuedomains.viewer.versions import Outcome, Version, categorical, renamed


class Outcomes:
    """Remembers the last few of each kind, which makes undo instant."""

    def __init__(self, found: Sequence[Section], key: ResultKeys) -> None:
        self._found, self._key = found, key
        self.of = lru_cache(12)(self._outcome)
        self.update = lru_cache(2)(self._update)
        self.sections = lru_cache(2)(self._sections)
        self.levels = lru_cache(1)(self._levels)

    @cached_property
    def refiner(self) -> Refiner:
        return Refiner(copies(self._found), key=self._key.label, progress=Progress())

    def unguided(self) -> pd.Categorical:
        return categorical(*self.refiner.base)

    def level(self, version: Version, count: int) -> tuple[int, Json] | None:
        """Its position and description among the counts that `version` can be cut into."""
        levels = enumerate(self.levels(version)[0].fit["levels"])
        return next(((n, one) for n, one in levels if len(one["domains"]) == count), None)

    def _outcome(self, version: Version) -> Outcome:
        return self._unordered(version).in_order(list(version.colours))

    def _unordered(self, version: Version) -> Outcome:
        step, parent = version.step, version.parent
        if version.kind == "mark":
            update = self.update(version)
            return Outcome(categorical(update.labels, update.names), update.confidence)
        if parent and version.kind == "count" and (found := self.level(parent, step["count"])):
            (number, level), parts = found, self.levels(parent)
            codes = np.append(level["groups"], -1)[np.concatenate([one.leaves for one in parts])]
            return Outcome(
                categorical(codes, [domain["id"] for domain in level["domains"]]),
                np.concatenate([one.confidences[number] for one in parts]),
            )
        if parent and version.kind == "rename":
            before = self.of(parent)
            if step["name"] not in before.labels.categories:
                return replace(before, labels=renamed(before.labels, step["domain"], step["name"]))
        frames = [one.adata.obs for one in self.sections(version)]
        return Outcome(
            joined([obs[self._key.label] for obs in frames]),
            np.concatenate([obs[self._key.confidence] for obs in frames]),
        )

    def _update(self, version: Version) -> Update:
        base = version.base()
        return self.refiner.update(version.marks, (base.codes, base.categories.tolist()))

    def _levels(self, version: Version) -> list[Levels]:
        return levels_of(self.coloured(version), self._key)

    def _sections(self, version: Version) -> Sequence[Section]:
        step, parent, key = version.step, version.parent, self._key.label
        if version.kind == "mark":
            sections = copies(self._found)
            self.refiner.store(self.update(version), [one.adata for one in sections])
            return sections
        if parent is None:
            return self._found
        sections = copies(self.sections(parent))
        if version.kind == "rename":
            rename(sections, {step["domain"]: step["name"]}, key=key)
        elif version.kind == "split":
            recut(sections, split=step["domain"], key=key)
        elif found := self.level(parent, step["count"]):
            recut(sections, step["count"], key=key)
            rename(sections, {one["recut"]: one["id"] for one in found[1]["domains"]}, key=key)
        return sections

    def coloured(self, version: Version) -> list[Section]:
        """The version as a result of its own, in the colours that were shown."""
        sections, label = copies(self.sections(version)), self._key.label
        colours = version.colours_of(self.of(version).labels.categories)
        for adata in (one.adata for one in sections):
            names = adata.obs[label].cat.categories.astype(str)
            adata.uns[f"{label}_colors"] = [colours.get(name, UNLABELLED) for name in names]
        return sections


def copies(sections: Sequence[Section]) -> list[Section]:
    """They share their arrays. What is stored in them leaves the originals as they are."""

    def copy(section: Section) -> Section:
        return replace(section, adata=shallow(section.adata), load=lambda: shallow(section.load()))

    return [copy(one) for one in sections]


def joined(columns: Sequence[pd.Series]) -> pd.Categorical:
    parts = [categorical(one.cat.codes.to_numpy(), one.cat.categories) for one in columns]
    return union_categoricals(parts)
