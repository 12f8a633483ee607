"""A stored result, held ready to be steered by marks again and again."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from tissuedomains.api.recut import Stored
from tissuedomains.api.results import load, update
from tissuedomains.clustering.discriminant import softmax
from tissuedomains.clustering.evidence import gather_evidence
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.suggestions import suggest
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.methods import guided

SUGGESTIONS = 10
# Turns scores into probabilities.
SHARPNESS = 5.0


class Base(NamedTuple):
    """The domains that marks act on."""

    labels: Ints
    """A code for each row, or -1."""
    names: Sequence[str]


class Refiner:
    """Its rows are those of the sections' `obs`, one section after another."""

    def __init__(
        self, adata: Sections, key: str = "domain", progress: Progress | None = None
    ) -> None:
        self.sections, self.key = as_list(adata), ResultKeys(key)
        self.progress = progress or WarningProgress()
        self.stored = stored = Stored([load(one, self.key) for one in self.sections])
        self.starts = np.cumsum([0, *(one.n_obs for one in self.sections)])
        tissues = [one.tissue for one in stored.results]
        self.rows = np.concatenate(
            [one.rows + at for one, at in zip(tissues, self.starts, strict=False)]
        )
        self.marks = self._column(self.key.marks)
        unguided = self._column(f"{key}_unguided")
        if unguided[self.rows].isna().any():
            unguided = self._column(key)
        self.base = Base(unguided.codes, unguided.categories.tolist())
        owners = stored.results[0].record.get("component_modalities")
        components = self._matrix(self.key.components)
        with own_threads():
            self.evidence = gather_evidence(
                stored.embedding,
                stored.embedding if components is None else components,
                self._matrix(self.key.votes),
                ["image"] * stored.embedding.shape[1] if owners is None else owners,
                [own for one in tissues for own in one.sections],
                stored.graph,
            )

    def _column(self, name: str) -> pd.Categorical:
        parts = [
            one.obs[name].astype("category").cat.rename_categories(str).array
            for one in self.sections
            if name in one.obs
        ]
        names = pd.Index([name for part in parts for name in part.categories]).unique()
        codes, own = [], iter(parts)
        for one in self.sections:
            has = name in one.obs
            codes.append(next(own).set_categories(names).codes if has else np.full(one.n_obs, -1))
        return pd.Categorical.from_codes(np.concatenate(codes), names)

    def _matrix(self, name: str) -> Floats | None:
        if any(name not in one.obsm for one in self.sections):
            return None
        pairs = zip(self.sections, self.stored.results, strict=True)
        return np.vstack([one.obsm[name][result.tissue.rows] for one, result in pairs])

    def update(
        self,
        marks: Any,
        base: tuple[Ints, Sequence[str]] | None = None,
        *,
        n_domains: int | None = None,
    ) -> Update:
        """`marks` has a name or a gap for each row. Nothing is written.

        If `base` is given, a mark with the name or number of one of its domains means that domain.
        """
        marks = pd.Categorical(marks).rename_categories(str)
        if len(marks) != self.starts[-1]:
            raise InputError(f"Expected {self.starts[-1]:,} marks or gaps, and got {len(marks):,}.")
        present = np.bincount(marks.codes[self.rows] + 1, minlength=len(marks.categories) + 1)
        marks = marks.set_categories(marks.categories[present[1:] > 0])
        names, codes = marks.categories.tolist(), marks.codes[self.rows]
        own = Base(*(base or self.base))
        unguided, homes = own.labels[self.rows], pd.Index(own.names).get_indexer(names)
        for code in np.flatnonzero(homes >= 0) if base is None else ():
            if not self._means_domain(names[code], codes == code, unguided == homes[code]):
                homes[code] = -1
        with own_threads():
            steering = guided.steer(self.evidence, unguided, codes, homes, n_domains)
            scores = guided.scores(steering)
        return Update(self, marks, own, steering, scores)

    def _means_domain(self, name: str, marked: NDArray[Any], inside: NDArray[Any]) -> bool:
        """A number may also be the user's own name for a region, if it is marked elsewhere."""
        earlier = self.stored.results[0].record.get("guided", {}).get("extended", ())
        if not name.isdecimal() or name in list(earlier):
            return True
        return bool(np.mean(self.evidence.smoother[np.flatnonzero(marked)] @ inside > 0) > 0.5)

    def for_all_rows(self, values: NDArray[Any], elsewhere: float) -> NDArray[Any]:
        full = np.full((self.starts[-1], *values.shape[1:]), elsewhere, values.dtype)
        full[self.rows] = values
        return full

    def store(
        self, found: Update, targets: Sequence[AnnData] | None = None, key: str | None = None
    ) -> None:
        """Write an update into the sections, or into copies of them."""
        new = ResultKeys(key or self.key.label)
        unguided = pd.Categorical.from_codes(found.base.labels, found.base.names)
        parts = zip(
            targets or self.sections,
            self.stored.results,
            self.stored.parts(found.domains),
            strict=False,
        )
        for number, (target, result, domains) in enumerate(parts):
            rows = slice(*self.starts[number : number + 2])
            record = result.record | {"guided": found.record, "n_domains": domains.count}
            update(target, new, replace(result, record=record), domains, found.names)
            target.obs[new.confidence] = found.confidence[rows]
            target.obs[new.marks] = found.marks[rows]
            target.obs[f"{new.label}_unguided"] = unguided[rows]


@dataclass(frozen=True, eq=False)
class Update:
    """The domains that one set of marks gives. Each part is computed when it is first asked for."""

    refiner: Refiner
    marks: pd.Categorical
    base: Base
    steering: guided.Steering
    scores: Floats

    @property
    def n_named(self) -> int:
        return len(self.marks.categories)

    @cached_property
    def _winners(self) -> tuple[Ints, Ints]:
        """The classes that have a spot, and each spot's code among them."""
        labels = self.scores.argmax(axis=1)
        is_used = np.bincount(labels, minlength=self.steering.count) > 0
        return np.flatnonzero(is_used), (np.cumsum(is_used) - 1).astype(np.int16)[labels]

    @cached_property
    def names(self) -> list[str]:
        """The marks' names, and then those of the domains that still stand."""
        names, classes = self.marks.categories.tolist(), self.steering.classes.tolist()
        for code in self._winners[0][self.n_named :]:
            name = self.base.names[classes.index(code)]
            names.append(_free_number({*names, *self.base.names}) if name in names else name)
        return names

    @cached_property
    def domains(self) -> Domains:
        probabilities = softmax(SHARPNESS * self.scores[:, self._winners[0]])
        marked = np.flatnonzero(self.steering.marks >= 0)
        probabilities[marked] = self.scores[marked][:, self._winners[0]]
        return Domains(self._winners[1], probabilities.T)

    @cached_property
    def labels(self) -> Ints:
        return self.refiner.for_all_rows(self._winners[1], -1)

    @cached_property
    def probabilities(self) -> Floats:
        return self.refiner.for_all_rows(self.domains.probabilities.T, np.nan)

    @cached_property
    def confidence(self) -> Floats:
        labels = self.domains.labels
        own = self.domains.probabilities[labels, np.arange(len(labels))]
        return self.refiner.for_all_rows(own, np.nan)

    @cached_property
    def suggestions(self) -> Ints:
        """Rows to mark next, the best first."""
        own = self.steering
        with own_threads():
            rows = suggest(own.likeness, self.scores, own.marks, own.strokes.rows, SUGGESTIONS)
        return self.refiner.rows[rows]

    @cached_property
    def _left_out(self) -> tuple[float | None, int]:
        with own_threads():
            return guided.left_out_accuracy(self.steering)

    @property
    def accuracy(self) -> float | None:
        return self._left_out[0]

    @property
    def n_tested(self) -> int:
        return int(self._left_out[1])

    @property
    def weights(self) -> dict[str, float]:
        likeness = self.steering.likeness
        return dict(zip(likeness.evidence.modalities, likeness.weights.tolist(), strict=True))

    @cached_property
    def record(self) -> dict[str, Any]:
        extended = np.intersect1d(self.steering.classes, np.arange(self.n_named))
        return {
            "names": self.names[: self.n_named],
            "extended": [self.names[code] for code in extended] or None,
            "n_marks": int((self.steering.marks >= 0).sum()),
            "accuracy": self.accuracy,
            "n_tested": self.n_tested,
            "weights": self.weights,
        }


def _free_number(taken: Collection[str]) -> str:
    return next(name for name in map(str, count(1)) if name not in taken)
