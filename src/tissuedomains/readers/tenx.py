"""10x Genomics feature-barcode matrices, as HDF5 or Matrix Market files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Sparse
from tissuedomains.core.errors import InputError, reading
from tissuedomains.core.limits import check_matrix
from tissuedomains.readers.chunks import read_vector
from tissuedomains.readers.tables import open_file, suffix

STAINS = "Protein Expression"
# Matrix Market files cannot hold the attribute.
STAIN_FACTOR, USUAL_FACTOR = "protein_scaling_factor", 10


def read_tenx(path: Path) -> AnnData:
    """Read an `.h5` file, a `matrix.mtx` file with its siblings, or their folder."""
    if path.is_dir():
        path = _sibling(path / "matrix.mtx", ["matrix.mtx"])
    with reading(path, "a 10x matrix"):
        return _read_hdf5(path) if suffix(path) == ".h5" else _read_matrix_market(path)


def _read_hdf5(path: Path) -> AnnData:
    with open_file(path) as stream, h5py.File(stream, "r") as file:
        group = file["matrix"]
        n_features, n_spots = (int(size) for size in group["shape"][:])
        check_matrix(path, n_spots, n_features, group["data"].size)
        index_type = np.int32 if group["data"].size < 2**31 else np.int64
        counts = sparse.csr_matrix(
            (
                read_vector(group["data"], np.float32),
                read_vector(group["indices"], index_type),
                group["indptr"].astype(index_type)[:],
            ),
            shape=(n_spots, n_features),
        )
        counts.check_format()
        columns = [
            group["features"][name].asstr("utf-8")[:] for name in ("id", "name", "feature_type")
        ]
        adata = _assemble(counts, group["barcodes"].asstr("utf-8")[:], columns)
        return _as_stains(adata, float(np.ravel(file.attrs.get(STAIN_FACTOR, USUAL_FACTOR))[0]))


def library_ids(path: Path) -> list[str]:
    """The libraries of an `.h5` matrix, in the order of their barcodes' suffixes."""
    with reading(path, "a 10x matrix"), open_file(path) as stream, h5py.File(stream, "r") as file:
        names = np.ravel(file.attrs.get("library_ids", ())).tolist()
    return [name.decode() if isinstance(name, bytes) else name for name in names]


def _read_matrix_market(path: Path) -> AnnData:
    from scipy.io import mminfo, mmread

    n_features, n_spots, n_values = mminfo(path)[:3]
    check_matrix(path, n_spots, n_features, n_values)
    barcodes, features = (
        pd.read_csv(_sibling(path, names), sep="\t", header=None, dtype=str, na_filter=False)
        for names in (["barcodes.tsv"], ["features.tsv", "genes.tsv"])
    )
    if (len(features), len(barcodes)) != (n_features, n_spots):
        raise InputError(
            f"{path} is {n_features} features × {n_spots} barcodes, but the lists beside it have "
            f"{len(features)} and {len(barcodes)}. Use the three files of one export."
        )
    ids = features[0]
    columns = [ids, features.get(1, ids), features.get(2, ["Gene Expression"] * len(ids))]
    counts = sparse.csr_matrix(mmread(path, spmatrix=False).T, dtype=np.float32)
    return _as_stains(_assemble(counts, barcodes[0], columns), USUAL_FACTOR)


def _as_stains(adata: AnnData, factor: float) -> AnnData:
    """Xenium stores each protein's mean stain as a whole number, by multiplying it."""
    if (is_stain := (adata.var[keys.FEATURE_TYPES] == STAINS).to_numpy()).any():
        values = adata.X.data
        np.divide(values, factor, out=values, where=is_stain[adata.X.indices])
        adata.var[keys.IS_INTENSITY] = is_stain
    return adata


def _sibling(matrix: Path, names: Sequence[str]) -> Path:
    prefix = matrix.name.removesuffix(".gz").removesuffix("matrix.mtx")
    for name in names:
        for ending in ("", ".gz"):
            if (path := matrix.with_name(prefix + name + ending)).is_file():
                return path
    raise InputError(
        f"{matrix.parent} has no {prefix}{names[0]}. Copy the matrix, barcodes and features files."
    )


def _assemble(counts: Sparse, barcodes: Sequence[str], columns: Sequence[Sequence[str]]) -> AnnData:
    ids, names, types = (np.asarray(column, object) for column in columns)
    return AnnData(
        counts,
        obs=pd.DataFrame(index=np.asarray(barcodes, object)),
        var=pd.DataFrame(
            {keys.GENE_IDS: ids, keys.FEATURE_TYPES: types}, index=unique_names(names)
        ),
    )


def unique_names(names: Iterable[str]) -> pd.Index:
    """Number the repeats of a feature's name, as scanpy does."""
    return make_index_unique(pd.Index(names, dtype=object))
