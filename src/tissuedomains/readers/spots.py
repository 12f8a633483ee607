"""What an AnnData says about its spots: where they are, and whose they are."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.columns import (
    COORDINATES,
    FIELD,
    SAMPLE_COLUMNS,
    SLIDE_COORDINATES,
    coordinate_columns,
    field_column,
    words,
)
from tissuedomains.readers.tables import find_column

MATRICES = (keys.SPATIAL, "x_spatial", "spatial_coords")
SLIDE_MATRICES = tuple(
    prefix + name
    for name in ("spatial_fov", "global", "spatial_global", "global_spatial", "spatial_stitched")
    for prefix in ("", "x_")
)
OTHER_MATRICES = ("spatial3d", "spatial_3d", "coordinates", "coords", "xy", "x_xy")
SPOTS_TO_COMPARE = 5_000


def coordinates(adata: AnnData) -> Floats:
    """Spots × 2, or × 3 for a volume, x first and with their original type.

    Where each field of view counts from its own corner, the slide's coordinates are given instead.
    """
    stated = keys.stated(adata.uns, "spatial_key")
    if stated != keys.SPATIAL and stated in adata.obsm:
        return _checked(np.asarray(adata.obsm[stated]))
    own = _matrix(adata, MATRICES)
    if own is not None:
        whole = None if adata.uns.get(keys.PLACED_AS_STATED) else _on_slide(adata)
        return whole if whole is not None and _overlays_fields(adata, own, whole) else own
    for find in (
        lambda: _on_slide(adata),
        lambda: _columns(adata, COORDINATES),
        lambda: _matrix(adata, OTHER_MATRICES),
    ):
        if (found := find()) is not None:
            return found
    raise InputError(
        "The input has no coordinates. Put them in obsm['spatial'] or in the obs columns x "
        "and y, or give a table of them with --coordinates."
    )


def _matrix(adata: AnnData, names: Sequence[str]) -> Floats | None:
    stored = {name.lower(): name for name in adata.obsm}
    found = next((stored[name] for name in names if name in stored), None)
    return None if found is None else _checked(np.asarray(adata.obsm[found]))


def _columns(adata: AnnData, pairs: Sequence[tuple[str, str]]) -> Floats | None:
    pair = coordinate_columns(adata.obs, pairs)
    return pair and _checked(np.column_stack([adata.obs.iloc[:, i] for i in pair]))


def _on_slide(adata: AnnData) -> Floats | None:
    found = _matrix(adata, SLIDE_MATRICES)
    return _columns(adata, SLIDE_COORDINATES) if found is None else found


def _checked(places: Floats) -> Floats:
    if places.ndim != 2 or places.shape[1] not in (2, 3):
        raise InputError(f"Coordinates need 2 or 3 columns, but have the shape {places.shape}.")
    try:
        return places if places.dtype.kind in "iuf" else places.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The coordinates must be numbers ({error}). Convert them.") from error


def _overlays_fields(adata: AnnData, own: Floats, whole: Floats) -> bool:
    """Whether `own` lays the fields of view on top of each other, and `whole` does not."""
    rows = np.arange(0, len(own), len(own) // SPOTS_TO_COMPARE + 1)
    rows = rows[np.isfinite(own[rows, :2] + whole[rows, :2]).all(axis=1)]
    own, whole = own[rows, :2].astype(float), whole[rows, :2].astype(float)
    if len(rows) < 4 or _share_unexplained(own, whole) < 0.01:
        return False
    if (fields := field_column(adata.obs)) is None:
        return bool(np.ptp(whole, axis=0).prod() > 1.5 * np.ptp(own, axis=0).prod())
    centres = pd.DataFrame(own).groupby(fields.iloc[rows].to_numpy()).transform("mean")
    return bool(centres.var(ddof=0).sum() < 0.5 * own.var(axis=0).sum())


def _share_unexplained(places: Floats, wanted: Floats) -> float:
    """Of the spread of `wanted`, by any shift, scale, turn or flip of `places`."""
    places, wanted = places - places.mean(axis=0), wanted - wanted.mean(axis=0)
    misses = wanted - places @ np.linalg.lstsq(places, wanted)[0]
    return float(np.square(misses).sum() / (np.square(wanted).sum() or 1))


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
    fields = [name for name in adata.obs if FIELD.fullmatch(words(name))]
    for name in [*fields, *SAMPLE_COLUMNS, *adata.obs.select_dtypes(exclude="number")]:
        column = find_column(adata.obs, [name])
        if column is not None and str(column.iloc[0]) in records:
            # A field's picture does not fit the slide's coordinates.
            whole = _on_slide(adata) if name in fields else None
            is_moved = whole is not None and np.array_equal(coordinates(adata), whole)
            return records[str(column.iloc[0])] if column.nunique() == 1 and not is_moved else {}
    raise InputError(
        f"uns['spatial'] holds several sections ({examples(records)}), and no column of obs says "
        "which this is. Set obs['library_id'], or delete the other entries."
    )
