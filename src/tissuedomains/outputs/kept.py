"""What a result keeps of its cell types, signatures and gradients, so that it can show them later.

Names are stored as values, never as keys, which HDF5 restricts.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core.keys import ResultKeys
from tissuedomains.readers.cell_types import CellTypes

if TYPE_CHECKING:
    from tissuedomains.api.gradients import Gradients

CELL_TYPES, SIGNATURES, GRADIENTS = "cell_type_names", "signature_genes", "gradient_profiles"
KEPT_PROFILES = 20


def keep_cell_types(adata: AnnData, key: ResultKeys, types: CellTypes) -> None:
    adata.obsm[key.cell_types] = sparse.csr_matrix(types.amounts, dtype=np.float32)
    _record(adata, key, CELL_TYPES, types.names.tolist())


def kept_cell_types(adata: AnnData, key: ResultKeys) -> CellTypes | None:
    names, amounts = adata.uns[key.label].get(CELL_TYPES), adata.obsm.get(key.cell_types)
    if names is None or amounts is None:
        return None
    return CellTypes(pd.Index(names, dtype="str"), sparse.csr_array(amounts))


def keep_signatures(adata: AnnData, key: ResultKeys, sets: Mapping[str, list[str]]) -> None:
    names = [name for name, genes in sets.items() for _ in genes]
    genes = [gene for own in sets.values() for gene in own]
    _record(adata, key, SIGNATURES, {"name": names, "gene": genes})


def kept_signatures(adata: AnnData, key: ResultKeys) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = {}
    if kept := adata.uns[key.label].get(SIGNATURES):
        for name, gene in zip(kept["name"], kept["gene"], strict=True):
            sets.setdefault(str(name), []).append(str(gene))
    return sets


def keep_gradients(adata: AnnData, key: ResultKeys, gradients: Gradients, sample: str) -> None:
    """The strongest profiles, and each spot's place on their axis."""
    adata.obs[key.position] = gradients.positions[sample]
    peaks = gradients.peaks.head(KEPT_PROFILES)
    means = gradients.profiles.pivot_table("mean", ["assay", "feature"], "position")
    kept = {name: peaks[name].tolist() for name in ("assay", "feature", "peak", "explained")} | {
        "means": means.reindex(pd.MultiIndex.from_frame(peaks[["assay", "feature"]])).to_numpy(),
        "positions": means.columns.to_numpy(float),
        "unit": gradients.unit,
        "layers": gradients.layers,
    }
    _record(adata, key, GRADIENTS, kept)


def _record(adata: AnnData, key: ResultKeys, name: str, value: object) -> None:
    adata.uns[key.label] = {**adata.uns[key.label], name: value}
