"""What a method finds in one section."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tissuedomains.clustering.confidence import confidences
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.modalities.modality import IMAGE


@dataclass(frozen=True)
class Labelling:
    """Its arrays have a row for each spot of `tissue`."""

    domains: Domains
    embedding: Floats
    tissue: Tissue
    record: dict[str, Any]
    names: Sequence[str] | None = None
    """The domains' names, if they are not their numbers."""
    extras: Mapping[str, Floats] = field(default_factory=dict)
    """More matrices for `obsm`, by the end of their name."""
    left_out: pd.Categorical | None = None
    """For every spot of the section, why it has no domain."""
    protein: pd.DataFrame | None = None
    """For every spot of the section, an added protein modality."""

    def confidences(self, groupings: Iterable[Ints]) -> Iterator[Floats]:
        """Each spot's, for each way of grouping the domains."""
        owners = np.asarray(self.record.get("component_modalities"))
        image, votes = self.embedding[:, np.flatnonzero(owners == IMAGE)], self.extras.get("votes")
        trust = 1 if self.record.get("has_structure", True) else constants.CHANCE_CONFIDENCE
        for found in confidences(self.domains, votes, groupings, self.tissue.graph, image):
            yield trust * found

    def rows(self, rows: Ints) -> Self:
        return replace(
            self,
            domains=self.domains.rows(rows),
            embedding=self.embedding[rows],
            tissue=self.tissue.among(np.isin(np.arange(len(self.embedding)), rows)),
            extras={name: values[rows] for name, values in self.extras.items()},
        )
