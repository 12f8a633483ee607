"""AnnData on disk, as `.h5ad` or Zarr."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import anndata
import h5py
from anndata import AnnData

from tissuedomains.core.errors import InputError, reading
from tissuedomains.core.limits import check_size
from tissuedomains.core.memory import check_memory
from tissuedomains.readers import spots
from tissuedomains.readers.samples import sample_column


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


def holds_samples(path: Path) -> bool:
    """Whether an `.h5ad` file may be several samples, without reading its matrices."""
    try:
        with reading(path, "AnnData"), warnings.catch_warnings(), h5py.File(path, "r") as file:
            warnings.simplefilter("ignore")
            places = {
                name: anndata.io.read_elem(stored)
                for name, stored in file["obsm"].items()
                if name.lower() in (*spots.MATRICES, *spots.SLIDE_MATRICES, *spots.OTHER_MATRICES)
            }
            adata = AnnData(obs=anndata.io.read_elem(file["obs"]), obsm=places)
        return sample_column(adata) is not None
    except InputError:
        # Reading it in full tells what is wrong.
        return True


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
