"""The states that a result passes through as it is edited. None changes once it is made."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.outputs.report.identity import with_colours
from tissuedomains.outputs.report.packing import Json


@dataclass(frozen=True)
class Outcome:
    """For the rows of a fit's sections, one after another."""

    labels: pd.Categorical
    confidence: Floats

    def in_order(self, order: Sequence[str]) -> Self:
        """Without empty domains. Those in `order` come first, so the page's list stays still."""
        sizes = np.bincount(self.labels.codes + 1, minlength=len(self.labels.categories) + 1)
        used = self.labels.categories[sizes[1:] > 0].tolist()
        names = dict.fromkeys([*(name for name in order if name in used), *used])
        return type(self)(self.labels.set_categories(list(names)), self.confidence)


@dataclass(frozen=True, eq=False)
class Version:
    marks: pd.Categorical
    base: Callable[[], pd.Categorical]
    """The domains that the marks correct."""
    colours: Mapping[str, str]
    step: Json = field(default_factory=lambda: {"kind": "found"})
    parent: Version | None = None
    """What a rename, a split or a new count acted on. A stroke needs only the marks and base."""

    @property
    def kind(self) -> str:
        return self.step["kind"]

    @property
    def n_marks(self) -> int:
        return int(np.count_nonzero(self.marks.codes >= 0))

    def colours_of(self, names: Sequence[str]) -> dict[str, str]:
        return with_colours(self.colours, names)

    @property
    def before_counting(self) -> Version:
        """Every move of the slider starts from here, so sliding back loses nothing."""
        return self.parent if self.kind == "count" and self.parent else self


def renamed(labels: pd.Categorical, old: str, new: str) -> pd.Categorical:
    """Merges the two if both exist."""
    names = [new if name == old else name for name in labels.categories]
    groups, merged = pd.factorize(np.array(names, object))
    return categorical(np.append(groups, -1)[labels.codes], merged.tolist())


def categorical(codes: np.ndarray, names: Sequence[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype="str"))
