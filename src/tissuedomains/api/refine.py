"""Steering a stored result with marks or marker genes."""

from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.api.refiner import Refiner as Refiner
from tissuedomains.api.results import stored_sample_key
from tissuedomains.cohort.sections import Sections, as_list, like, parts_of
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.readers import spots
from tissuedomains.readers.gene_sets import GeneSets
from tissuedomains.readers.marks import Marks, Sample, read_marks
from tissuedomains.readers.outlines import scan_matrix
from tissuedomains.readers.samples import copied


def refine(
    adata: Sections,
    marks: Marks | None = None,
    *,
    markers: GeneSets | None = None,
    n_domains: int | None = None,
    key: str = "domain",
    key_added: str | None = None,
    copy: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Steer the domains that `find_domains` stored under `key`, without fitting again."""
    progress = progress or WarningProgress()
    refiner = Refiner(adata, key, progress)
    given = refiner.marks if marks is None else _read(marks, adata, key, progress)
    if len(given.categories) < 2:
        raise InputError(
            f"The marks have only the name {examples(given.categories)}. Mark at least one more."
        )
    found = refiner.update(given, n_domains=n_domains)
    targets = [copied(one) if copy else one for one in as_list(adata)]
    refiner.store(found, targets, key_added)
    return like(adata, targets) if copy else None


def _read(marks: Marks, adata: Sections, key: str, progress: Progress) -> pd.Categorical:
    sections, samples, positions = as_list(adata), {}, []
    starts = np.cumsum([0, *(one.n_obs for one in sections)])
    for part in parts_of(adata, lambda one: stored_sample_key(one, key)):
        own = sections[part.owner]
        rows = np.arange(own.n_obs) if part.rows is None else part.rows
        samples[part.name] = Sample(
            own.obs_names[rows], spots.coordinates(own)[rows], scan_matrix(own, key)
        )
        positions.append(starts[part.owner] + rows)
    return read_marks(marks, samples, progress)[np.argsort(np.concatenate(positions))]
