"""The labelled sections of what a caller gave, one at a time."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.api.results import stored_sample_key, whole
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import Part, Sections, as_list, listed, parts_of
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.readers.samples import repeats_allowed, subset


def labels_of(adata: AnnData, key: str) -> pd.Series:
    """Categorical, with text for names."""
    if key not in adata.obs:
        raise InputError(
            f"obs has no column {key!r}. Run td.find_domains or td.find_regions first."
        )
    return adata.obs[key].astype("category").cat.rename_categories(str)


def all_names(labels: Iterable[pd.Series]) -> pd.Index:
    """The categories of several sections, in order of first appearance."""
    return pd.Index([name for one in labels for name in one.cat.categories], dtype="str").unique()


def all_parts(adata: Sections, key: str) -> list[Part]:
    return parts_of(adata, lambda one: stored_sample_key(one, key))


def labelled_parts(adata: Sections, key: str) -> list[Part]:
    """Without the sections that have no labelled spot, such as those that a fit set aside."""
    has_label = [labels_of(one, key).notna().to_numpy() for one in as_list(adata)]
    if not (parts := [p for p in all_parts(adata, key) if has_label[p.owner][_rows(p)].any()]):
        raise InputError(f"No spot has a label in obs[{key!r}].")
    return parts


def _rows(part: Part) -> Ints | slice:
    return slice(None) if part.rows is None else part.rows


def by_sample(adata: Sections, key: str) -> dict[str, AnnData]:
    """For reading labels and coordinates. Nothing is copied, and counts may be absent."""
    owners = as_list(adata)
    with repeats_allowed():
        return {
            part.name: owners[part.owner] if part.rows is None else owners[part.owner][part.rows]
            for part in labelled_parts(adata, key)
        }


def loaded(adata: Sections, key: str) -> Iterator[AnnData]:
    """Each AnnData of `as_list`, with its counts. Those of a `Section` are read only now."""
    for given, holder in zip(listed(adata), as_list(adata), strict=True):
        yield whole(given, ResultKeys(key)).adata if isinstance(given, Section) else holder


def with_counts(adata: Sections, key: str) -> Iterator[tuple[str, AnnData]]:
    """The sections of `by_sample`, one at a time."""
    given = listed(adata)
    for part in labelled_parts(adata, key):
        yield part.name, subset(next(loaded(given[part.owner], key)), part.rows)


def unloaded(adata: Sections) -> dict[str, Section]:
    """By name, the sections whose own columns of `obs` are there only once they are loaded."""
    return {one.name: one for one in listed(adata) if isinstance(one, Section)}


def by_owner(
    adata: Sections, key: str, values: Mapping[str, Floats]
) -> Iterator[tuple[AnnData, Floats]]:
    """Each AnnData that the caller gave, and its samples' values in the order of its spots."""
    parts = labelled_parts(adata, key)
    for number, owner in enumerate(as_list(adata)):
        joined = np.full(owner.n_obs, np.nan)
        for part in (part for part in parts if part.owner == number):
            joined[_rows(part)] = values[part.name]
        yield owner, joined
