"""A stored result, held ready to be steered by marks again and again."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from pandas.api.types import union_categoricals

from tissuedomains.api.guidance import estimated_components
from tissuedomains.api.labelled import labels_of
from tissuedomains.api.recut import Stored
from tissuedomains.api.results import carried_model, carry_model, load, storable, update
from tissuedomains.api.update import Base
from tissuedomains.api.update import Update as Update
from tissuedomains.clustering.evidence import gather_evidence
from tissuedomains.clustering.guide import fit_guide
from tissuedomains.clustering.stand_ins import votes_of
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.methods import guided

OF_MARKERS = ("markers", "missing_genes", "silent_names")


class Refiner:
    """Its rows are those of the sections' `obs`, one section after another."""

    def __init__(
        self, adata: Sections, key: str = "domain", progress: Progress | None = None
    ) -> None:
        self.sections, self.key = as_list(adata), ResultKeys(key)
        self.progress = progress or WarningProgress()
        self.stored = stored = Stored([load(one, self.key) for one in self.sections])
        self.record = stored.results[0].record
        self.starts = np.cumsum([0, *(one.n_obs for one in self.sections)])
        tissues = [one.tissue for one in stored.results]
        self.rows = np.concatenate([one.rows + self.starts[i] for i, one in enumerate(tissues)])
        self.marks = self._column(self.key.marks)
        self.base = self._first_of(self.key.unguided, key)
        self.unnamed = self._first_of(self.key.unnamed, self.key.unguided, key)
        owners = self.record.get("component_modalities", ["image"] * stored.embedding.shape[1])
        with own_threads():
            self.estimated = None
            if (components := self._matrix("components")) is None:
                self.estimated = components = (
                    estimated_components(adata, self.key, owners)[self.rows].astype(np.float16)
                    if set(owners) != {"image"}
                    else stored.embedding
                )
            self.evidence = gather_evidence(
                stored.embedding,
                components,
                votes_of(stored.embedding) if (votes := self._matrix("votes")) is None else votes,
                owners,
                [own for one in tissues for own in one.sections if len(own)],
                stored.graph,
            )

    def _column(self, name: str) -> pd.Categorical:
        parts = [
            labels_of(one, name).array if name in one.obs else pd.Categorical([None] * one.n_obs)
            for one in self.sections
        ]
        return union_categoricals(
            [one.set_categories(one.categories.astype("str")) for one in parts]
        )

    def _first_of(self, *columns: str) -> Base:
        """The first of these columns of `obs` that gives every spot of the result a domain."""
        labels = next(one for one in map(self._column, columns) if one.codes[self.rows].min() >= 0)
        return Base(labels.codes, labels.categories.tolist())

    def _matrix(self, name: str) -> Floats | None:
        parts = [one.extras[name] for one in self.stored.results if name in one.extras]
        return np.vstack(parts) if len(parts) == len(self.sections) else None

    def update(
        self,
        marks: Any,
        base: tuple[Ints, Sequence[str]] | None = None,
        *,
        n_domains: int | None = None,
        numbers_may_be_names: bool = False,
        are_fixed: bool = True,
    ) -> Update:
        """`marks` has a name or a gap for each row. Nothing is written.

        A mark with the name or number of one of the `base` domains means that domain.
        """
        marks = pd.Categorical(marks).rename_categories(str)
        if len(marks) != self.starts[-1]:
            raise InputError(f"Expected {self.starts[-1]:,} marks or gaps, and got {len(marks):,}.")
        present = np.bincount(marks.codes[self.rows] + 1, minlength=len(marks.categories) + 1)
        marks = marks.set_categories(marks.categories[present[1:] > 0])
        names, codes = marks.categories.tolist(), marks.codes[self.rows]
        labels, domains = (base or self.base)[0], list((base or self.base)[1])
        unguided, homes = labels[self.rows], pd.Index(domains, dtype="str").get_indexer(names)
        for code in np.flatnonzero(homes >= 0) if numbers_may_be_names else ():
            if not self._means_domain(names[code], codes == code, unguided == homes[code]):
                free = (name for name in map(str, count(1)) if name not in {*names, *domains})
                domains[homes[code]], homes[code] = next(free), -1
        with own_threads():
            steering = guided.steer(self.evidence, unguided, codes, homes, n_domains)
            if not are_fixed:
                steering = replace(steering, marks=np.full_like(codes, -1))
            scores = guided.scores(steering)
        return Update(self.rows, self.stored.graph, marks, Base(labels, domains), steering, scores)

    def _means_domain(self, name: str, marked: Bools, inside: Bools) -> bool:
        """A number that is mostly marked away from its domain is the user's name for another."""
        if not name.isdecimal() or name in self.marks.categories:
            return True
        return bool(np.mean(self.evidence.smoother[np.flatnonzero(marked)] @ inside > 0) > 0.5)

    def store(
        self,
        found: Update,
        targets: Sequence[AnnData] | None = None,
        key: str | None = None,
        about_markers: dict[str, Any] | None = None,
    ) -> None:
        """Write an update into the sections, or into copies of them."""
        new, targets = ResultKeys(key or self.key.label), targets or self.sections
        earlier = self.record.get("guided", {})
        markers = {name: list(earlier[name]) for name in OF_MARKERS if name in earlier}
        about = {"guided": storable(found.record | (about_markers or markers))}
        columns = {
            new.confidence: found.confidence,
            new.marks: found.fixed_marks,
            new.unguided: pd.Categorical.from_codes(*found.next_base),
            new.suggested: found.suggestion_ranks,
        }
        if "markers" in about["guided"]:
            columns[new.unnamed] = pd.Categorical.from_codes(*self.unnamed)
        if model := carried_model(self.record):
            guide = fit_guide(found.steering.likeness, found.domains)
            model = replace(model, guide=guide, names=found.names, record=model.record | about)
        about["n_domains"] = found.domains.count
        parts, done = self.stored.parts(found.domains), 0
        for number, (target, result) in enumerate(zip(targets, self.stored.results, strict=True)):
            extras, done = dict(result.extras), done + len(result.embedding)
            if self.estimated is not None and self.estimated is not self.stored.embedding:
                extras["components"] = self.estimated[done - len(result.embedding) : done]
            changed = replace(result, record=result.record | about, extras=extras)
            with own_threads():
                update(target, new, changed, parts[number], found.names)
            for name, values in columns.items():
                target.obs[name] = values[self.starts[number] : self.starts[number + 1]]
        carry_model(targets, new, model)
