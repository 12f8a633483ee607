"""Naming domains, and merging those that get one name."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.api.guidance import follow_edit
from tissuedomains.api.results import carried_model, carry_model, load, update
from tissuedomains.cohort.sections import Sections, as_list, like
from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.options import File
from tissuedomains.readers.labels import read_names
from tissuedomains.readers.samples import copied


def rename(
    adata: Sections,
    names: Mapping[Any, str] | pd.DataFrame | File,
    *,
    key: str = "domain",
    key_added: str | None = None,
    copy: bool = False,
) -> Any:
    """Give domains names. Domains with one name merge, and those not listed keep theirs.

    `names` maps domains to names, or is a table or its file with the columns domain and name.
    Writes the same fields as `find_domains`, under `key_added`, which is `key` by default.
    """
    if isinstance(names, str | PathLike):
        names = read_names(Path(names).expanduser())
    elif isinstance(names, pd.DataFrame):
        names = names.set_index(key if key in names else "domain")["name"].dropna().to_dict()
    results = [load(one, ResultKeys(key)) for one in as_list(adata)]
    changes = [renaming(result.names or (), names, key) for result in results]
    targets = [copied(one) if copy else one for one in as_list(adata)]
    for target, result, (groups, merged) in zip(targets, results, changes, strict=True):
        before, colours = target.obs.copy(deep=False), target.uns.get(f"{key}_colors", ())
        update(target, ResultKeys(key_added or key), result, result.domains.regroup(groups), merged)
        follow_edit(before, ResultKeys(key), target, ResultKeys(key_added or key))
        if len(colours) == len(groups):
            firsts = np.unique(groups, return_index=True)[1]
            target.uns[f"{key_added or key}_colors"] = [colours[first] for first in firsts]
    model = carried_model(results[0].record)
    renamed = model and model.regrouped(*renaming(model.names, names, key))
    carry_model(targets, ResultKeys(key_added or key), renamed)
    return like(adata, targets) if copy else None


def renaming(present: Sequence[str], names: Mapping[Any, str], key: str) -> tuple[Ints, list[str]]:
    """Each domain's new code, and the new names."""
    wanted = {str(old): str(new).strip() for old, new in names.items()}
    if unknown := sorted(wanted.keys() - set(present)):
        raise InputError(
            f"There is no {key} {examples(unknown)}. Choose among {examples(present, 30)}."
        )
    groups, merged = pd.factorize(np.array([wanted.get(name) or name for name in present], object))
    return groups, list(merged)
