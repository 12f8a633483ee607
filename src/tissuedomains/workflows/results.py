"""Writing domains into an AnnData, and reading them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.contributions import modality_shares
from tissuedomains.clustering.confidence import confidence
from tissuedomains.clustering.hierarchy import Domains, without_empty
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.readers import spots
from tissuedomains.spatial.graph import Graph, neighbour_graph

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    domains: Domains
    embedding: Floats
    usable: Bools
    record: dict[str, Any]


def store(
    adata: AnnData,
    key: ResultKeys,
    result: Result,
    graph: Graph,
    *,
    names: Sequence[str] | None = None,
    extras: Mapping[str, Floats] | None = None,
) -> None:
    """`extras` are more matrices for `obsm`, with a row for each usable spot."""
    domains, usable = result.domains, result.usable

    def for_all_spots(values: Floats) -> Floats:
        full = np.full((len(usable), *values.shape[1:]), np.nan, np.float32)
        full[usable] = values
        return full

    codes = np.full(len(usable), -1)
    codes[usable] = domains.labels
    names = names or [str(number + 1) for number in range(domains.count)]
    record = storable(result.record) | {
        "format_version": FORMAT_VERSION,
        "n_domains": domains.count,
    }
    if (owners := record.get("component_modalities")) is not None:
        record["modality_shares"] = modality_shares(
            result.embedding, owners, domains.labels, domains.count, graph
        ).set_axis(names)
    adata.obs[key.label] = pd.Categorical.from_codes(codes, names)
    image = result.embedding[:, np.flatnonzero(np.asarray(owners) == "image")]
    adata.obs[key.confidence] = for_all_spots(confidence(domains, graph, image))
    matrices = {key.probabilities: domains.probabilities.T, key.embedding: result.embedding}
    for name, values in {**matrices, **(extras or {})}.items():
        adata.obsm[name] = for_all_spots(values)
    adata.uns.pop(f"{key.label}_colors", None)
    adata.obs.drop(columns=key.border_distance, errors="ignore", inplace=True)
    adata.uns[key.label] = record


def store_exclusions(adata: AnnData, key: ResultKeys, reasons: pd.Categorical) -> None:
    """Also clears what an earlier fit under this key left behind."""
    for name in (key.protein, key.factors):
        adata.obsm.pop(name, None)
    adata.obs.drop(columns=key.left_out, errors="ignore", inplace=True)
    if reasons.notna().any():
        adata.obs[key.left_out] = reasons


def update(
    adata: AnnData,
    key: ResultKeys,
    result: Result,
    domains: Domains,
    graph: Graph,
    names: Sequence[str] | None,
) -> None:
    """Store other domains of the same fit, without the tables that described the old ones."""
    stale = ("factor_matrix", "factor_genes")
    record = {name: value for name, value in result.record.items() if name not in stale}
    if domains.count != record["n_domains"]:
        record.setdefault("recut_from", record["n_domains"])
    store(adata, key, Result(domains, result.embedding, result.usable, record), graph, names=names)


def stored_graph(adata: AnnData, result: Result) -> Graph:
    coordinates = spots.coordinates(adata).astype(float)[result.usable]
    return neighbour_graph(coordinates, int(result.record["settings"]["n_neighbours"]))


def load(adata: AnnData, key: ResultKeys) -> Result:
    needed = (
        (adata.obs, key.label),
        (adata.obsm, key.probabilities),
        (adata.obsm, key.embedding),
        (adata.uns, key.label),
    )
    if any(name not in place for place, name in needed):
        raise InputError(
            f"There is no result called {key.label!r} here. Run td.find_domains(adata) first, or "
            "tissuedomains run without --labels-only."
        )
    record, labels = dict(adata.uns[key.label]), adata.obs[key.label]
    if record["format_version"] > FORMAT_VERSION:
        raise InputError("A newer release of tissuedomains made this result. Upgrade to open it.")
    usable = labels.notna().to_numpy()
    probabilities = adata.obsm[key.probabilities][usable].T
    if labels.dtype != "category" or len(labels.cat.categories) != len(probabilities):
        raise InputError(
            f"obs[{key.label!r}] has changed since it was found. Run find_domains again."
        )
    domains = without_empty(labels.cat.codes.to_numpy(int)[usable], probabilities)
    return Result(domains, adata.obsm[key.embedding][usable], usable, record)


def storable(value: Any) -> Any:
    """Without None and tuples, which not every release of anndata can write or read."""
    if isinstance(value, Mapping):
        return {str(name): storable(item) for name, item in value.items() if item is not None}
    return list(value) if isinstance(value, tuple) else value
