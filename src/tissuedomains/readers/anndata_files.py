"""AnnData on disk, as `.h5ad` or Zarr."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata
import h5py
from anndata import AnnData

from tissuedomains.core.errors import reading
from tissuedomains.core.limits import check_size
from tissuedomains.core.memory import check_memory


def read_anndata(path: Path) -> AnnData:
    with reading(path, "AnnData"), warnings.catch_warnings():
        # Old layouts and repeated names are ordinary here, and are dealt with later.
        warnings.simplefilter("ignore")
        if path.is_dir():
            import zarr

            _check_declared_size(path, zarr.open_group(path, mode="r"))
            return anndata.read_zarr(path)
        with h5py.File(path, "r") as file:
            _check_declared_size(path, file)
        return anndata.read_h5ad(path)


def obs_columns(path: Path) -> list[str]:
    """Of an `.h5ad` file, without reading it."""
    with reading(path, "AnnData"), h5py.File(path, "r") as file:
        obs = file["obs"]
        return list(obs) if isinstance(obs, h5py.Group) else list(obs.dtype.names)


def _check_declared_size(path: Path, root: Any) -> None:
    matrix = root.get("X")
    # Some releases of anndata write a missing matrix as a value without a shape.
    shape = () if matrix is None else matrix.attrs.get("shape", getattr(matrix, "shape", ()))
    for what, size in zip(("spots", "features"), () if shape is None else shape, strict=False):
        check_size(path, what, int(size))
    arrays = list(_arrays(root))
    for size, _ in arrays:
        check_size(path, "stored values", size)
    check_memory(path, sum(size * width for size, width in arrays))


def _arrays(node: Any) -> Iterator[tuple[int, int]]:
    """The declared length of each array in a group, and the bytes of one of its values."""
    if hasattr(node, "shape"):
        yield math.prod(node.shape or ()), getattr(node.dtype, "itemsize", 8)
    else:
        for name in node:
            yield from _arrays(node[name])
