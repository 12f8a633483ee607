"""AnnData on disk, as `.h5ad` or Zarr."""

import warnings
from pathlib import Path

import anndata
import h5py
from anndata import AnnData

from tissuedomains.core.errors import reading
from tissuedomains.core.limits import check_size


def read_anndata(path: Path) -> AnnData:
    with reading(path, "AnnData"), warnings.catch_warnings():
        # Old layouts and repeated names are ordinary here, and are dealt with later.
        warnings.simplefilter("ignore")
        if path.is_dir():
            return anndata.read_zarr(path)
        _check_declared_size(path)
        return anndata.read_h5ad(path)


def _check_declared_size(path: Path) -> None:
    def check(name: str, node: object) -> None:
        if isinstance(node, h5py.Dataset):
            check_size(path, "stored values", node.size or 0)

    with h5py.File(path, "r") as file:
        if "X" in file:
            n_spots, n_features = file["X"].attrs.get("shape", getattr(file["X"], "shape", (0, 0)))
            check_size(path, "spots", int(n_spots))
            check_size(path, "features", int(n_features))
        file.visititems(check)
