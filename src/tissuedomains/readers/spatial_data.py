"""SpatialData, as a store or an object: a table, and where the things that it describes lie."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers import spots
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.elements import Element, held_element, stored_element
from tissuedomains.readers.tables import find_column
from tissuedomains.spatial.transforms import apply

TABLE_GROUPS = ("tables", "table")
ATTRIBUTES = "spatialdata_attrs"


class PlacedTable(NamedTuple):
    table: AnnData
    coordinates: Floats
    samples: pd.Series | None
    """A column for `obs`, under its name, if the table's elements may be separate sections."""


def is_spatial_data(data: object) -> bool:
    """No such object exists until its package, which is slow to load, has been imported."""
    package = sys.modules.get("spatialdata")
    return package is not None and isinstance(data, package.SpatialData)


def placed_table(data: Any, name: str | None = None) -> PlacedTable:
    """A SpatialData object's own table, unchanged. `name` picks one of several."""
    if name is None and len(data.tables) == 1:
        (name,) = data.tables
    if name not in data.tables:
        raise InputError(
            f"The SpatialData object has {'the tables ' if data.tables else 'no table'}"
            f"{examples(data.tables, 8)}. Name the one that holds the counts with table_key."
        )
    return _placed(data.tables[name], lambda one: held_element(data[one]) if one in data else None)


def find_table(path: Path) -> Path | None:
    """`path` is a store, or one of its tables."""
    if path.parent.name in TABLE_GROUPS and (path / "obs").is_dir():
        return path
    tables = sorted(obs.parent for group in TABLE_GROUPS for obs in path.glob(f"{group}/*/obs"))
    if len(tables) > 1:
        raise InputError(
            f"{path} has the tables {examples((one.name for one in tables), 8)}. Give one as the "
            f"input, such as {tables[0]}."
        )
    return tables[0] if tables else None


def read_spatial_data(table: Path) -> AnnData:
    adata = read_anndata(table)
    if (adata.uns.get(ATTRIBUTES) or {}).get("region_key") in adata.obs:
        placed = _placed(adata, partial(stored_element, table.parent.parent))
        adata.obsm[keys.SPATIAL] = placed.coordinates
        if placed.samples is not None:
            adata.obs[placed.samples.name] = placed.samples
    adata.uns.pop(ATTRIBUTES, None)
    return adata


def _placed(table: AnnData, find: Callable[[str], Element | None]) -> PlacedTable:
    about = table.uns.get(ATTRIBUTES) or {}
    if about.get("region_key") not in table.obs:
        return PlacedTable(table, spots.coordinates(table), None)
    regions = table.obs[about["region_key"]].astype(str).astype("category")
    codes, elements = regions.cat.codes.to_numpy(), [find(one) for one in regions.cat.categories]
    members = list(pd.Series(codes).groupby(codes).indices.values())
    if keys.SPATIAL in table.obsm or not any(elements):
        own = spots.coordinates(table)
    else:
        own = np.full((table.n_obs, 2), np.nan)
        instances = table.obs[about["instance_key"]].astype(str).to_numpy()
        for rows, element in zip(members, elements, strict=True):
            if element is not None:
                centres = element.centres()
                own[rows] = centres.set_axis(centres.index.astype(str)).reindex(instances[rows])
    if len(elements) == 1:
        return PlacedTable(table, own, None)
    if (shared := _side_by_side(table, own, members, elements)) is None:
        return PlacedTable(table, own, regions.rename("library_id"))
    fields = find_column(table.obs, ["fov"])
    are_fields = fields is not None and (fields.groupby(codes).nunique() == 1).all()
    return PlacedTable(table, shared, None if are_fields else regions.rename("section"))


def _side_by_side(
    table: AnnData, own: Floats, members: list[Ints], elements: list[Element | None]
) -> Floats | None:
    """The coordinates in a system that all the elements share, if none covers another there."""
    frames = [element.frames if element else {} for element in elements]
    for name in sorted(set(frames[0]).intersection(*frames), key=lambda name: name != "global"):
        moved = own.astype(float)
        for rows, matrices in zip(members, frames, strict=True):
            moved[rows, :2] = apply(matrices[name], moved[rows])
        # obsm["spatial"] is in the elements' coordinates for some writers, and shared for others.
        stored = [table.obsm[key] for key in (name, keys.SPATIAL) if key in table.obsm]
        for places in (*map(np.asarray, stored), moved):
            if _lie_apart(places, members):
                return places
    return None


def _lie_apart(places: Floats, members: list[Ints]) -> bool:
    placed = [own[np.isfinite(own).all(axis=1)] for own in (places[rows, :2] for rows in members)]
    lows, highs = (np.array([end(p, axis=0) for p in placed if len(p)]) for end in (np.min, np.max))
    common = (np.minimum(highs, highs[:, None]) - np.maximum(lows, lows[:, None])).clip(0).prod(2)
    return bool(np.triu(common, 1).sum() < 0.25 * np.trace(common) / 2)
