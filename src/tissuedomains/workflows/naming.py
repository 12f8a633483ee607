"""Naming domains, and merging those that get one name."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.workflows.results import load, stored_graph, update


def rename(
    adata: AnnData,
    names: Mapping[Any, str],
    *,
    key: str = "domain",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Give domains names. Domains with one name merge, and those not listed keep theirs.

    Writes the same fields as `find_domains`, under `key_added`, which is `key` by default.
    """
    result = load(adata, ResultKeys(key))
    present = adata.obs[key].cat.categories.astype(str)
    wanted = {str(old): str(new).strip() for old, new in names.items()}
    if unknown := sorted(wanted.keys() - set(present)):
        raise InputError(
            f"There is no {key} {examples(unknown)}. Choose among {examples(present, 30)}."
        )
    groups, merged = pd.factorize(np.array([wanted.get(name) or name for name in present], object))
    # Domains that this section lacks keep their place, so that colours match across sections.
    codes = adata.obs[key].cat.codes.to_numpy(int)[result.usable]
    domains = Domains(codes, adata.obsm[ResultKeys(key).probabilities][result.usable].T).regroup(
        groups
    )
    target = adata.to_memory(copy=True) if copy else adata
    update(
        target,
        ResultKeys(key_added or key),
        result,
        domains,
        stored_graph(adata, result),
        list(merged),
    )
    return target if copy else None
