"""The domains that one set of marks gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tissuedomains.clustering.confidence import confidences
from tissuedomains.clustering.discriminant import softmax
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.suggestions import suggest
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import own_threads
from tissuedomains.methods import guided
from tissuedomains.spatial.graph import Graph

SUGGESTIONS = 10
# Turns scores into probabilities.
SHARPNESS = 5.0


class Base(NamedTuple):
    """The domains that marks act on."""

    labels: Ints
    """A code for each row, or -1."""
    names: Sequence[str]


@dataclass(frozen=True, eq=False)
class Update:
    """Each part is computed when it is first asked for."""

    rows: Ints
    """The row of each spot that has a domain, in the order of `scores`."""
    graph: Graph
    marks: pd.Categorical
    base: Base
    steering: guided.Steering
    scores: Floats

    def _for_all_rows(self, values: NDArray[Any], elsewhere: float) -> NDArray[Any]:
        full = np.full((len(self.marks), *values.shape[1:]), elsewhere, values.dtype)
        full[self.rows] = values
        return full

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
        names += [
            self.base.names[classes.index(code)] for code in range(len(names), self.steering.count)
        ]
        return [names[code] for code in self._winners[0]]

    @property
    def n_named(self) -> int:
        return int((self._winners[0] < len(self.marks.categories)).sum())

    @cached_property
    def domains(self) -> Domains:
        scores = self.scores.take(self._winners[0], axis=1)
        probabilities, marked = softmax(SHARPNESS * scores), self.steering.marks >= 0
        probabilities[marked] = scores[marked]
        return Domains(self._winners[1], probabilities.T)

    @cached_property
    def labels(self) -> Ints:
        return self._for_all_rows(self._winners[1], -1)

    @cached_property
    def probabilities(self) -> Floats:
        return self._for_all_rows(self.domains.probabilities.T, np.nan)

    @cached_property
    def confidence(self) -> Floats:
        """The geometric mean of the label's probability and of its support by the unguided fit."""
        domains, votes = self.domains, self.steering.likeness.evidence.votes
        with own_threads():
            groupings, no_image = [np.arange(domains.count)], np.zeros(0)
            (support,) = confidences(domains, votes, groupings, self.graph, no_image)
        found = np.sqrt(support * domains.probabilities[domains.labels, np.arange(len(support))])
        found[self.steering.marks >= 0] = 1
        return self._for_all_rows(found, np.nan)

    @property
    def fixed_marks(self) -> pd.Categorical:
        """Without the seeds of marker genes, and the marks of spots that have no domain."""
        codes = self._for_all_rows(self.steering.marks, -1)
        return pd.Categorical.from_codes(codes, self.marks.categories).remove_unused_categories()

    @property
    def next_base(self) -> Base:
        """What later marks act on: what these acted on, or what marker genes have named."""
        is_seeded = len(self.steering.fixed.rows) < len(self.steering.strokes.rows)
        return Base(self.labels, self.names) if is_seeded else self.base

    @cached_property
    def suggestions(self) -> Ints:
        """Rows to mark next, the best first."""
        own = self.steering
        with own_threads():
            found = suggest(own.likeness, self.scores, own.marks, own.fixed.rows, SUGGESTIONS)
        return self.rows[found]

    @property
    def suggestion_ranks(self) -> Floats:
        ranks = np.full(len(self.marks), np.nan, np.float32)
        ranks[self.suggestions] = np.arange(len(self.suggestions)) + 1
        return ranks

    @cached_property
    def _left_out(self) -> Floats:
        with own_threads():
            return guided.left_out_accuracies(self.steering)

    @property
    def accuracy(self) -> float | None:
        return float(self._left_out.mean()) if self.n_tested else None

    @property
    def n_tested(self) -> int:
        return len(self._left_out)

    @property
    def weights(self) -> dict[str, float]:
        likeness = self.steering.likeness
        return dict(zip(likeness.evidence.modalities, likeness.weights.tolist(), strict=True))

    @property
    def record(self) -> dict[str, Any]:
        return {
            "names": [
                name
                for code, name in enumerate(self.names)
                if code < self.n_named or not name.isdecimal()
            ],
            "n_marks": int((self.steering.marks >= 0).sum()),
            "accuracy": self.accuracy,
            "n_tested": self.n_tested,
            "weights": self.weights,
        }
