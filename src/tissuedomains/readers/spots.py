"""What an AnnData says about its spots: where they are, and whose they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.tables import find_column


def coordinates(adata: AnnData) -> Floats:
    """Spots × 2, or × 3 for a volume, x first and with their original type."""
    matrices = {name.lower(): name for name in adata.obsm}
    found = [adata.obsm[matrices[name]] for name in keys.COORDINATE_MATRICES if name in matrices]
    for pair in keys.COORDINATE_COLUMNS:
        x, y = (find_column(adata.obs, [name]) for name in pair)
        if not found and x is not None and y is not None:
            found = [np.column_stack([x, y])]
    if not found:
        raise InputError(
            "The input has no coordinates. Put them in obsm['spatial'] or in the obs columns x "
            "and y, or give a table of them with --coordinates."
        )
    places = np.asarray(found[0])
    if places.ndim != 2 or places.shape[1] not in (2, 3):
        raise InputError(f"Coordinates need 2 or 3 columns, but have the shape {places.shape}.")
    try:
        return places if places.dtype.kind in "iuf" else places.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The coordinates must be numbers ({error}). Convert them.") from error


def in_tissue(adata: AnnData) -> Bools:
    if keys.IN_TISSUE not in adata.obs:
        return np.ones(adata.n_obs, bool)
    codes, flags = pd.factorize(adata.obs[keys.IN_TISSUE], use_na_sentinel=False)
    return ~flags.astype(str).str.upper().isin(["0", "0.0", "FALSE"])[codes]


def check_barcodes(adata: AnnData) -> None:
    if not adata.obs_names.is_unique:
        raise InputError(
            f"The barcodes {examples(adata.obs_names[adata.obs_names.duplicated()])} occur more "
            "than once, as if sections were joined. Name the column of obs that tells them apart "
            "with --sample-key, or call adata.obs_names_make_unique()."
        )


def slide_record(adata: AnnData) -> Mapping[str, Any]:
    """This section's entry of `uns['spatial']`, or an empty one."""
    entries = adata.uns.get(keys.SPATIAL)
    if not isinstance(entries, Mapping):
        return {}
    records = {name: entry for name, entry in entries.items() if isinstance(entry, Mapping)}
    if len(records) <= 1:
        return next(iter(records.values()), {})
    for name in [*keys.SAMPLE_COLUMNS, *adata.obs.select_dtypes("category")]:
        column = find_column(adata.obs, [name])
        if column is not None and str(column.iloc[0]) in records:
            return records[str(column.iloc[0])] if column.nunique() == 1 else {}
    raise InputError(
        f"uns['spatial'] holds several sections ({examples(records)}), and no column of obs says "
        "which this is. Set obs['library_id'], or delete the other entries."
    )
