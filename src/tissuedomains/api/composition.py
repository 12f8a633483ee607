"""Which cell types each domain is made of."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tissuedomains.analysis.totals import group_sums, shares_and_enrichment
from tissuedomains.api.labelled import all_parts, by_sample, labels_of, unloaded
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.cell_types import CellTypes, Source, read_cell_types

type Sources = Source | Sequence[Source] | Mapping[str, Source]


def composition(adata: Sections, cell_types: Sources, key: str = "domain") -> pd.DataFrame:
    """The cell types of each label of `obs[key]`, in each sample.

    Parameters
    ----------
    cell_types
        A column of `obs`, a table of proportions in `obsm`, a file, or a Series or table by
        barcode. For several samples also a list of those, or a dict by sample.

    Returns
    -------
    A row for each `sample`, `domain` and `cell_type`. A domain's values of `share` sum to 1, and
    `enrichment` is the share over that in the whole sample. Only spots with both a domain and a
    type count.
    """
    tables, sections = [], by_sample(adata, key)
    for name, types in cell_types_of(adata, cell_types, key).items():
        labels = labels_of(sections[name], key).cat
        amounts = group_sums(types.amounts, labels.codes.to_numpy(), len(labels.categories))
        shares, enrichment = shares_and_enrichment(amounts)
        rows, columns = np.nonzero(~np.isnan(enrichment))
        about = {
            "sample": name,
            "domain": labels.categories[rows],
            "cell_type": types.names[columns],
        }
        found = {"share": shares[rows, columns], "enrichment": enrichment[rows, columns]}
        tables.append(pd.DataFrame(about | found))
    return pd.concat(tables, ignore_index=True)


def cell_types_of(adata: Sections, sources: Sources, key: str) -> dict[str, CellTypes]:
    """By sample. Each has a column for every sample's types."""
    sections, owners = by_sample(adata, key), as_list(adata)
    lazy, is_ambiguous = unloaded(adata), False
    if isinstance(sources, Mapping):
        each = {str(name): source for name, source in sources.items()}
    elif isinstance(sources, list | tuple):
        parts = all_parts(adata, key)
        pairs = zip(parts, sources, strict=False)
        each = {one.name: source for one, source in pairs if len(sources) == len(parts)}
    elif (
        isinstance(sources, pd.Series | pd.DataFrame)
        and len(owners) == 1
        and sources.index.equals(owners[0].obs_names)
    ):
        parts = all_parts(adata, key)
        each = {one.name: sources if one.rows is None else sources.iloc[one.rows] for one in parts}
    else:
        first, *others = (one.obs_names for one in sections.values())
        is_ambiguous = bool(others) and not first.append(others).is_unique
        each = dict.fromkeys(sections, sources)
    if sections.keys() - each.keys():
        raise InputError(
            f"Give cell types once, or for each of the samples {examples(sections, 12)}."
        )
    found = {}
    for name, section in sections.items():
        source = each[name]
        needs_obs = name in lazy and isinstance(source, str) and not Path(source).is_file()
        holder = lazy[name].load() if needs_obs else section
        found[name] = read_cell_types(source, holder, name, is_ambiguous=is_ambiguous)
    names = pd.Index(np.concatenate([one.names for one in found.values()]), dtype="str")
    names = names[~names.str.casefold().duplicated()]
    return {sample: one.among(names) for sample, one in found.items()}
