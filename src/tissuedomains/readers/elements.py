"""The shapes, points and masks of a SpatialData: where each instance lies, and in which frames."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import reading
from tissuedomains.core.parallel import spans

KINDS = ("shapes", "points", "labels")
AXES = ("x", "y")
PIXELS_AT_A_TIME = 20_000_000


@dataclass(frozen=True)
class Element:
    centres: Callable[[], pd.DataFrame]
    """x and y by instance, in the element's own coordinates."""
    frames: Mapping[str, Floats]
    """The matrix from those to each coordinate system, by its name."""


def held_element(element: Any) -> Element:
    """From an element of a SpatialData object."""
    from spatialdata.transformations import get_transformation

    def centres() -> pd.DataFrame:
        if hasattr(element, "geometry"):
            return _shape_centres(element.geometry.to_numpy(), element.index)
        if hasattr(element, "columns"):
            return element[list(AXES)].compute()
        return _mask_centres(
            element.data if hasattr(element, "data") else element["scale0/image"].data
        )

    steps: Any = get_transformation(element, get_all=True)
    frames = {name: one.to_affine_matrix((*AXES, "z"), (*AXES, "z")) for name, one in steps.items()}
    flat = np.ix_([0, 1, 3], [0, 1, 3])
    return Element(centres, {name: matrix[flat] for name, matrix in frames.items()})


def stored_element(store: Path, name: str) -> Element | None:
    import zarr

    folders = (store / kind / Path(name).name for kind in KINDS)
    if (folder := next(filter(Path.is_dir, folders), None)) is None:
        return None
    about: Any = {}
    if (folder / "zarr.json").exists() or (folder / ".zgroup").exists():
        with reading(folder, "a SpatialData element"):
            about = zarr.open_group(folder, mode="r").attrs.asdict()
            about = about.get("ome", about).get("multiscales", [about])[0]

    @reading(folder, "a SpatialData element")
    def centres() -> pd.DataFrame:
        if folder.parent.name == "labels":
            return _mask_centres(zarr.open_array(folder / about["datasets"][0]["path"], mode="r"))
        if folder.parent.name == "points":
            return pd.read_parquet(folder / "points.parquet", columns=list(AXES))
        return _stored_shape_centres(folder)

    with reading(folder, "a SpatialData element"):
        steps = about.get("coordinateTransformations", ())
        return Element(centres, {one["output"]["name"]: _matrix(one) for one in steps})


def _matrix(step: Mapping[str, Any]) -> Floats:
    """An OME-NGFF transformation, as it moves x and y."""
    if step["type"] == "sequence":
        return reduce(np.matmul, map(_matrix, step["transformations"][::-1]), np.eye(3))
    sources, targets = ([axis["name"] for axis in step[end]["axes"]] for end in ("input", "output"))
    full = np.eye(len(targets) + 1, len(sources) + 1)
    full[-1] = np.eye(len(sources) + 1)[-1]
    match step["type"]:
        case "affine":
            full[:-1] = step["affine"]
        case "scale":
            full[:-1, :-1] = np.diag(step["scale"])
        case "translation":
            full[:-1, -1] = step["translation"]
        case "mapAxis":
            full[:-1, :-1] = np.equal.outer([step["mapAxis"][axis] for axis in targets], sources)
        case _:
            full[:-1, :-1] = np.equal.outer(targets, sources)
    return full[np.ix_([*map(targets.index, AXES), -1], [*map(sources.index, AXES), -1])]


def _stored_shape_centres(folder: Path) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq
    import shapely

    if not (file := folder / "shapes.parquet").exists():
        import zarr

        # The first releases of the format kept the outlines as Zarr arrays.
        group: Any = zarr.open_group(folder, mode="r")
        kind = shapely.GeometryType(group.attrs["spatialdata_attrs"]["geos"]["type"])
        offsets = [group[name][:] for name in sorted(group) if name.startswith("offset")]
        shapes = shapely.from_ragged_array(kind, group["coords"][:], offsets or None)
        return _shape_centres(shapes, group["Index"][:])
    table = pq.read_table(file)
    column = table["geometry"].combine_chunks()
    column = getattr(column, "storage", column)
    index = table.drop_columns("geometry").to_pandas().index
    offsets = []
    # GeoArrow nests points in rings, rings in polygons, and polygons in multipolygons.
    while pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        offsets.insert(0, column.offsets.to_numpy())
        column = column.values
    if pa.types.is_struct(column.type):
        points = np.column_stack([column.field(axis) for axis in AXES])
        kind = shapely.GeometryType[
            ("POINT", "LINESTRING", "POLYGON", "MULTIPOLYGON")[len(offsets)]
        ]
        shapes = shapely.from_ragged_array(kind, points, offsets or None)
    else:
        shapes = shapely.from_wkb(column.to_numpy(zero_copy_only=False))
    return _shape_centres(shapes, index if len(index) == len(shapes) else range(len(shapes)))


def _shape_centres(shapes: Any, index: Any) -> pd.DataFrame:
    import shapely

    return pd.DataFrame(shapely.bounds(shapely.centroid(shapes))[:, :2], index)


def _mask_centres(mask: Any) -> pd.DataFrame:
    """A band of rows at a time, since a slide's mask is larger than memory."""
    *_, height, width = mask.shape
    sums = []
    for band in spans(height, max(PIXELS_AT_A_TIME // width, 1)):
        values = np.asarray(mask[..., band, :])
        *_, rows, columns = inside = np.nonzero(values)
        codes, instances = pd.factorize(values[inside])
        weights = (columns + 0.5, rows + band.start + 0.5, None)
        sums.append(pd.DataFrame(np.transpose([np.bincount(codes, w) for w in weights]), instances))
    total = pd.concat(sums).groupby(level=0).sum()
    return total[[0, 1]].div(total[2], axis=0)
