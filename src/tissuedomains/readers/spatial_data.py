"""SpatialData stores: a table, and the centres of the shapes that it describes."""

from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.readers.anndata_files import read_anndata

TABLE_GROUPS = ("tables", "table")
ATTRIBUTES = "spatialdata_attrs"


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
    about = adata.uns.pop(ATTRIBUTES, None) or {}
    if about.get("region_key") not in adata.obs:
        return adata
    regions = adata.obs[about["region_key"]].astype(str).to_numpy()
    if len(names := pd.unique(regions)) > 1:
        # Each element has coordinates of its own, so their tissue must not be joined.
        adata.obs[keys.SAMPLE_COLUMNS[0]] = pd.Categorical(regions)
    if keys.SPATIAL not in adata.obsm:
        adata.obsm[keys.SPATIAL] = np.full((adata.n_obs, 2), np.nan)
        for name in names:
            instances = adata.obs[about["instance_key"]][regions == name]
            shapes = table.parent.parent / "shapes" / Path(name).name / "shapes.parquet"
            adata.obsm[keys.SPATIAL][regions == name] = _centres(shapes, instances)
    return adata


def _centres(path: Path, instances: pd.Series) -> Floats:
    import shapely

    if not path.exists():
        raise InputError(
            f"The table has no obsm['spatial'], and {path.parent.name!r} is not a set of shapes. "
            "Store spatialdata.get_centroids of that element there, or give --coordinates."
        )
    with reading(path, "SpatialData shapes"):
        shapes = pd.read_parquet(path, columns=["geometry"])
        centres = shapely.get_coordinates(shapely.centroid(shapely.from_wkb(shapes["geometry"])))
        places = pd.DataFrame(centres, shapes.index.astype(str))
        return places.reindex(instances.astype(str)).to_numpy()
