"""What a method finds in one section."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Floats, Ints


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

    def rows(self, rows: Ints) -> Self:
        return replace(
            self,
            domains=self.domains.rows(rows),
            embedding=self.embedding[rows],
            tissue=self.tissue.among(np.isin(np.arange(len(self.embedding)), rows)),
            extras={name: values[rows] for name, values in self.extras.items()},
        )
