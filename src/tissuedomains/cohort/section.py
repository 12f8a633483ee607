"""One piece of tissue: how to load it, and what has been found in it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from anndata import AnnData

from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import Settings
from tissuedomains.images.opening import ImageSource
from tissuedomains.modalities.added import Source


@dataclass(eq=False, repr=False)
class Section:
    """A section whose counts are in memory only while it is worked on.

    `td.open_sections` makes them, and every call that takes several AnnData takes a list of them.
    """

    name: str
    load: Callable[[], AnnData]
    image: ImageSource | None = None
    modalities: Mapping[str, Source] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    """Settings of its own, which win over those of the fit."""
    annotate: Callable[[AnnData], pd.Series] | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The files that it comes from, by their role."""

    # A fit fills in the rest.
    settings: Settings = field(default_factory=Settings)
    adata: AnnData = None
    """The barcodes, the coordinates and the result, usually without the counts."""
    reference: pd.Series | None = None
    """Labels to score against."""
    facts: Mapping[str, str | None] = field(default_factory=dict)
    """Its batch, donor, condition and covariates."""

    def __repr__(self) -> str:
        return f"Section({self.name!r})"


class Unusable(InputError):
    """A section is readable but too poor to label. In a cohort, the others go on without it."""
