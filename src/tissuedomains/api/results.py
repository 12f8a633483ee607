"""Writing a labelling into an AnnData, and reading it back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.contributions import modality_shares
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.progress import Progress, current
from tissuedomains.methods import model_file
from tissuedomains.methods.labelling import Labelling
from tissuedomains.methods.model import Model
from tissuedomains.readers import spots
from tissuedomains.readers.samples import NO_COLUMN, rows_by_sample

FORMAT_VERSION = 1
# What a changed result keeps of its fit, by the end of the name in `obsm`.
OF_THE_FIT = ("components", "votes")


def store(
    adata: AnnData, key: ResultKeys, found: Labelling, progress: Progress | None = None
) -> None:
    keep_own_fields(adata, key, progress or current())
    domains, rows, graph = found.domains, found.tissue.rows, found.tissue.graph

    def for_all_spots(values: Floats, elsewhere: float = np.nan) -> Floats:
        kind = values.dtype if values.dtype.itemsize <= 4 else np.float32
        full = np.full((adata.n_obs, *values.shape[1:]), elsewhere, kind)
        full[rows] = values
        return full

    codes = np.full(adata.n_obs, -1, np.int16)
    codes[rows] = domains.labels
    names = list(found.names or (str(number + 1) for number in range(domains.count)))
    record = storable(found.record) | {
        "format_version": FORMAT_VERSION,
        "n_domains": domains.count,
        "names": names,
        "sizes": np.bincount(domains.labels, minlength=domains.count),
    }
    certainty = np.zeros(0, np.float32)
    if len(rows):
        if (owners := record.get("component_modalities")) is not None:
            shares = modality_shares(found.embedding, owners, domains.labels, domains.count, graph)
            record["modality_shares"] = shares.set_axis(names)
        (certainty,) = found.confidences([np.arange(domains.count)])
    adata.obs[key.label] = pd.Categorical.from_codes(codes, names)
    adata.obs[key.confidence] = for_all_spots(certainty)
    adata.obsm[key.probabilities] = for_all_spots(domains.probabilities.T)
    # scanpy's neighbours need finite values, so a spot without a domain lies at the centre.
    adata.obsm[key.embedding] = for_all_spots(found.embedding, 0)
    for name, values in found.extras.items():
        adata.obsm[f"{key.label}_{name}"] = for_all_spots(
            values, 0 if name in OF_THE_FIT else np.nan
        )
    if found.left_out is not None and found.left_out.notna().any():
        adata.obs[key.left_out] = found.left_out
    if found.protein is not None:
        adata.obsm[key.protein] = found.protein.set_axis(adata.obs_names)
    adata.uns.pop(f"{key.label}_colors", None)
    drop_columns(adata, [key.border_distance, key.structure, key.position])
    adata.uns[key.label] = record


def update(
    adata: AnnData, key: ResultKeys, found: Labelling, domains: Domains, names: Sequence[str] | None
) -> None:
    """Store other domains of the same fit, without the tables that described the old ones."""
    stale = ("factor_matrix", "factor_genes")
    record = {name: value for name, value in found.record.items() if name not in stale}
    if domains.count != record["n_domains"]:
        record.setdefault("recut_from", record["n_domains"])
    store(adata, key, replace(found, domains=domains, record=record, names=names))


def load(adata: AnnData, key: ResultKeys) -> Labelling:
    record, labels = dict(record_of(adata, key)), adata.obs[key.label]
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
    extras = {name: adata.obsm.get(f"{key.label}_{name}") for name in OF_THE_FIT}
    left_out = adata.obs.get(key.left_out)
    return Labelling(
        Domains(labels.cat.codes.to_numpy(int)[tissue.rows], probabilities[tissue.rows].T),
        adata.obsm[key.embedding][tissue.rows],
        tissue,
        record,
        labels.cat.categories.astype(str).tolist(),
        {name: values[tissue.rows] for name, values in extras.items() if values is not None},
        None if left_out is None else pd.Categorical(left_out),
        adata.obsm.get(key.protein),
    )


def record_of(adata: AnnData, key: ResultKeys) -> dict[str, Any]:
    record, has_matrices = keys.records(adata.uns).get(key.label), key.embedding in adata.obsm
    if not (record and has_matrices and key.probabilities in adata.obsm and key.label in adata.obs):
        raise InputError(
            f"There is no result called {key.label!r} here. Run td.find_domains(adata) first, or "
            "tissuedomains run without --labels-only."
        )
    if record["format_version"] > FORMAT_VERSION:
        raise InputError("A newer release of tissuedomains made this result. Upgrade to open it.")
    return record


def carried_model(record: Mapping[str, Any]) -> Model | None:
    """The model that gave a result its labels."""
    if keys.MODEL not in record:
        return None
    return model_file.from_bytes(record[keys.MODEL].tobytes(), Path("The result's model"))


def carry_model(sections: Sequence[AnnData], key: ResultKeys, model: Model | None) -> None:
    """None, for labels that no model gives."""
    content = model and np.frombuffer(model_file.to_bytes(model), np.uint8)
    for adata in sections:
        adata.uns[key.label].pop(keys.MODEL, None)
        adata.uns[key.label] |= {} if content is None else {keys.MODEL: content}


def stored_sample_key(adata: AnnData, label: str) -> str | None:
    """The column that the fit told samples apart by. None, to look for one, for other labels."""
    record = keys.records(adata.uns).get(label)
    return record and record.get("sample_key", NO_COLUMN)


def stored_samples(adata: AnnData, label: str) -> dict[str, Ints]:
    """The rows of each sample that the labels were found for. Empty if there is one."""
    return rows_by_sample(adata, stored_sample_key(adata, label))


def keep_own_fields(adata: AnnData, key: ResultKeys, progress: Progress) -> None:
    """Move what the user has under a result's names to free ones."""
    if (record := keys.records(adata.uns).get(key.label)) is None:
        places = {"obs": [*key.columns, key.annotation], "obsm": key.matrices, "uns": [key.label]}
    else:
        places = {} if _is_as_stored(adata.obs.get(key.label), record) else {"obs": [key.label]}
    for place, names in places.items():
        held = getattr(adata, place)
        for name in (name for name in names if name in held):
            endings = ("_original" + f"_{number}" * (number > 1) for number in count(1))
            free = next(name + ending for ending in endings if name + ending not in held)
            held[free] = held[name]
            del held[name]
            if place == "obs" and f"{name}_colors" in adata.uns:
                adata.uns[f"{free}_colors"] = adata.uns.pop(f"{name}_colors")
            progress.note(f"The input's own {place}[{name!r}] is kept as {place}[{free!r}].")


def _is_as_stored(labels: pd.Series | None, record: Mapping[str, Any]) -> bool:
    """Taking some spots, or reordering them, makes no domain larger. Editing labels does."""
    if labels is None:
        return True
    sizes = labels.value_counts().rename(str)
    if "sizes" not in record:
        return set(sizes.index) <= set(getattr(record.get("modality_shares"), "index", sizes.index))
    return bool(
        (
            sizes <= pd.Series(record["sizes"], record["names"]).reindex(sizes.index, fill_value=0)
        ).all()
    )


def clear(adata: AnnData, key: ResultKeys, progress: Progress) -> None:
    """Make room for a new fit."""
    keep_own_fields(adata, key, progress)
    drop_columns(adata, key.columns)
    for name in key.matrices:
        adata.obsm.pop(name, None)
    adata.uns.pop(key.label, None)


def copy_result(source: AnnData, target: AnnData, key: ResultKeys) -> None:
    """Replace the result in `target`, which has the same spots."""
    clear(target, key, current())
    for name in source.obs.columns.intersection(key.columns):
        target.obs[name] = source.obs[name].array
    target.obsm.update({name: source.obsm[name] for name in key.matrices if name in source.obsm})
    target.uns.pop(colours := f"{key.label}_colors", None)
    target.uns.update(
        {name: source.uns[name] for name in (key.label, colours) if name in source.uns}
    )


def whole(section: Section, key: ResultKeys) -> Section:
    """With its counts and pictures in `adata`, beside the result."""
    if (adata := section.load()) is not section.adata:
        copy_result(section.adata, adata, key)
    return replace(section, adata=adata, load=lambda: adata)


def drop_columns(adata: AnnData, names: Sequence[str]) -> None:
    for name in adata.obs.columns.intersection(names):
        del adata.obs[name]


def storable(value: Any) -> Any:
    """Without None and tuples, which not every release of anndata can write or read."""
    if isinstance(value, Mapping):
        return {str(name): storable(item) for name, item in value.items() if item is not None}
    return list(value) if isinstance(value, tuple) else value
