"""Writing domains into an AnnData, and reading them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.contributions import modality_shares
from tissuedomains.clustering.confidence import confidence
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.readers import spots
from tissuedomains.readers.samples import NO_COLUMN, rows_by_sample

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Result:
    domains: Domains
    embedding: Floats
    tissue: Tissue
    record: dict[str, Any]
    names: Sequence[str] | None = None
    """The domains' names, if they are not their numbers."""


def store(
    adata: AnnData, key: ResultKeys, result: Result, *, extras: Mapping[str, Floats] | None = None
) -> None:
    """`extras` are more matrices for `obsm`, with a row for each spot of the tissue."""
    domains, rows, graph = result.domains, result.tissue.rows, result.tissue.graph

    def for_all_spots(values: Floats) -> Floats:
        full = np.full((adata.n_obs, *values.shape[1:]), np.nan, np.float32)
        full[rows] = values
        return full

    codes = np.full(adata.n_obs, -1, np.int16)
    codes[rows] = domains.labels
    names = result.names or [str(number + 1) for number in range(domains.count)]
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
    drop_columns(adata, [key.border_distance])
    adata.uns[key.label] = record


def update(
    adata: AnnData, key: ResultKeys, result: Result, domains: Domains, names: Sequence[str] | None
) -> None:
    """Store other domains of the same fit, without the tables that described the old ones."""
    stale = ("factor_matrix", "factor_genes")
    record = {name: value for name, value in result.record.items() if name not in stale}
    if domains.count != record["n_domains"]:
        record.setdefault("recut_from", record["n_domains"])
    store(adata, key, Result(domains, result.embedding, result.tissue, record, names))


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
    probabilities = adata.obsm[key.probabilities]
    if labels.dtype != "category" or len(labels.cat.categories) != probabilities.shape[1]:
        raise InputError(
            f"obs[{key.label!r}] has changed since it was found. Run find_domains again."
        )
    usable, coordinates = labels.notna().to_numpy(), spots.coordinates(adata)
    positions = list(stored_samples(adata, key.label).values()) or [np.arange(adata.n_obs)]
    n_neighbours = int(record["settings"]["n_neighbours"])
    parts = [Tissue.of(coordinates[rows], usable[rows], n_neighbours) for rows in positions]
    tissue = Tissue.joined(parts, positions)
    domains = Domains(labels.cat.codes.to_numpy(int)[tissue.rows], probabilities[tissue.rows].T)
    names = labels.cat.categories.astype(str).tolist()
    return Result(domains, adata.obsm[key.embedding][tissue.rows], tissue, record, names)


def stored_sample_key(adata: AnnData, label: str) -> str | None:
    """The column that the fit told samples apart by. None, to look for one, for other labels."""
    record = adata.uns.get(label)
    is_ours = isinstance(record, Mapping) and "format_version" in record
    return record.get("sample_key", NO_COLUMN) if is_ours else None


def stored_samples(adata: AnnData, label: str) -> dict[str, Ints]:
    """The rows of each sample that the labels were found for. Empty if there is one."""
    return rows_by_sample(adata, stored_sample_key(adata, label))


def copy_result(source: AnnData, target: AnnData, key: ResultKeys) -> None:
    """Replace the result in `target`, which has the same spots."""
    drop_columns(target, key.columns)
    for name in key.columns:
        if name in source.obs:
            target.obs[name] = source.obs[name].array
    for name in key.matrices:
        target.obsm.pop(name, None)
        if name in source.obsm:
            target.obsm[name] = source.obsm[name]
    if key.label in source.uns:
        target.uns[key.label] = source.uns[key.label]


def drop_columns(adata: AnnData, names: Sequence[str]) -> None:
    for name in adata.obs.columns.intersection(names):
        del adata.obs[name]


def storable(value: Any) -> Any:
    """Without None and tuples, which not every release of anndata can write or read."""
    if isinstance(value, Mapping):
        return {str(name): storable(item) for name, item in value.items() if item is not None}
    return list(value) if isinstance(value, tuple) else value
