"""What a workflow finds for one section, and writing it into the caller's AnnData."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.api.results import Result, drop_columns, store
from tissuedomains.clustering.hierarchy import joined_domains
from tissuedomains.cohort.design import design_columns
from tissuedomains.cohort.sections import Part, Sections, Specimen, as_list, like
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.readers import samples, spots


@dataclass(frozen=True)
class Spots:
    """All that is kept of a section once its counts have been read."""

    frame: AnnData
    """Barcodes and coordinates."""
    tissue: Tissue
    left_out: pd.Categorical
    facts: Mapping[str, str | None]
    reference: pd.Series | None
    protein: pd.DataFrame | None = None


@dataclass(frozen=True)
class Outcome:
    spots: Spots
    result: Result
    extras: Mapping[str, Floats] = field(default_factory=dict)
    """More matrices for `obsm`, by the end of their name."""


def bare(adata: AnnData) -> AnnData:
    """The spots without their counts or pictures."""
    frame = AnnData(obs=pd.DataFrame(index=adata.obs_names))
    frame.obsm[keys.SPATIAL] = spots.coordinates(adata)
    frame.uns.update({name: adata.uns[name] for name in [keys.SIMULATED] if name in adata.uns})
    return frame


def spots_of(specimen: Specimen, adata: AnnData, tissue: Tissue, left_out: pd.Categorical) -> Spots:
    facts = samples.facts(adata.obs, design_columns(specimen.settings))
    reference = specimen.annotate(adata) if specimen.annotate else None
    return Spots(bare(adata), tissue, left_out, facts, reference)


def write(adata: AnnData, key: keys.ResultKeys, outcome: Outcome) -> None:
    """Also clears what an earlier fit under this key left behind."""
    extras = {f"{key.label}_{name}": values for name, values in outcome.extras.items()}
    for name in (key.protein, key.factors):
        adata.obsm.pop(name, None)
    drop_columns(adata, [key.left_out])
    store(adata, key, outcome.result, extras=extras)
    if outcome.spots.left_out.notna().any():
        adata.obs[key.left_out] = outcome.spots.left_out
    if outcome.spots.protein is not None:
        adata.obsm[key.protein] = outcome.spots.protein.set_axis(adata.obs_names)


def deliver(
    adata: Sections,
    parts: Sequence[Part],
    outcomes: Sequence[Outcome],
    key: keys.ResultKeys,
    *,
    copy: bool,
) -> Sections | None:
    """Write each outcome where its section came from, or into copies that are returned."""
    targets = [samples.copied(one) if copy else one for one in as_list(adata)]
    for owner, target in enumerate(targets):
        own = [pair for pair in zip(parts, outcomes, strict=True) if pair[0].owner == owner]
        positions = [part.rows for part, _ in own if part.rows is not None]
        found = [outcome for _, outcome in own]
        write(target, key, _joined(found, positions, target) if positions else found[0])
    return like(adata, targets) if copy else None


def _joined(outcomes: Sequence[Outcome], positions: Sequence[Ints], whole: AnnData) -> Outcome:
    """The outcome for one AnnData that holds several sections."""
    results, back = [one.result for one in outcomes], np.argsort(np.concatenate(positions))
    record = {
        name: value for name, value in results[0].record.items() if name not in keys.OF_ONE_SECTION
    }
    column = samples.sample_column(whole, record["settings"]["sample_key"])
    record["sample_key"] = None if column is None else str(column.name)
    result = Result(
        joined_domains([one.domains for one in results]),
        np.vstack([one.embedding for one in results]),
        Tissue.joined([one.tissue for one in results], positions),
        record,
        results[0].names,
    )
    each = [one.spots for one in outcomes]
    proteins = [
        pd.DataFrame(index=one.frame.obs_names) if one.protein is None else one.protein
        for one in each
    ]
    protein = pd.concat(proteins, ignore_index=True).iloc[back]
    merged = replace(
        each[0],
        left_out=pd.Categorical(
            np.concatenate([one.left_out.astype(object) for one in each])[back]
        ),
        protein=protein if protein.shape[1] else None,
    )
    extras = {
        name: np.vstack([one.extras[name] for one in outcomes]) for name in outcomes[0].extras
    }
    return Outcome(merged, result, extras)
