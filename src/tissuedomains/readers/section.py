"""Recognising what kind of input a path is."""

from os import PathLike
from pathlib import Path

from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError
from tissuedomains.readers import spots
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.count_tables import read_coordinates, read_count_table
from tissuedomains.readers.space_ranger import MATRICES, locate, read_space_ranger
from tissuedomains.readers.tables import TABLE_SUFFIXES, suffix
from tissuedomains.readers.tenx import read_tenx

ANNDATA_SUFFIXES = (".h5ad", ".zarr")
TENX_SUFFIXES = (".h5", ".mtx")


def read(
    path: str | PathLike[str],
    *,
    coordinates: str | PathLike[str] | None = None,
    images: bool = True,
) -> AnnData:
    """Read one section: a Space Ranger folder or matrix, an `.h5ad` file, or a table of counts.

    Parameters
    ----------
    coordinates
        A table of barcode, x and y, for counts that come without coordinates.
    images
        Whether to load Space Ranger's bundled pictures.

    Returns
    -------
    The in-tissue spots, with `obsm["spatial"]`. Space Ranger's pictures and scale factors are in
    `uns["spatial"]`, as scanpy and squidpy expect.
    """
    path = Path(path).expanduser()
    table = Path(coordinates).expanduser() if coordinates else None
    adata = _read_kind(path, table, images)
    if table:
        places = read_coordinates(table, adata.obs_names)
        adata.obsm[keys.SPATIAL] = places[["x", "y"]].to_numpy()
        if keys.IN_TISSUE in places:
            adata.obs[keys.IN_TISSUE] = places[keys.IN_TISSUE].astype(int)
    if keys.SPATIAL not in adata.obsm:
        try:
            adata.obsm[keys.SPATIAL] = spots.coordinates(adata)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    inside = spots.in_tissue(adata)
    if not inside.any():
        raise InputError(f"No spot of {path} is in the tissue. Check its in_tissue column.")
    return adata if inside.all() else adata[inside].copy()


def _read_kind(path: Path, coordinates: Path | None, images: bool) -> AnnData:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if suffix(path) in ANNDATA_SUFFIXES:
        return read_anndata(path)
    if path.is_dir() or suffix(path) in TENX_SUFFIXES:
        inside = list(path.glob("*.h5ad"))
        if len(inside) == 1 and not any(path.glob("*matrix*")) and not (path / "outs").exists():
            return read_anndata(inside[0])
        layout = locate(path)
        if coordinates and layout.matrix:
            return read_tenx(layout.matrix)
        return read_space_ranger(layout, sample_name(path), images=images)
    if suffix(path) in TABLE_SUFFIXES:
        return read_count_table(path, coordinates)
    raise InputError(
        f"{path} is not a kind of input that can be read. Give a Space Ranger folder, an .h5ad "
        "file or a table of counts."
    )


def sample_name(path: Path) -> str:
    """A file's stem or a folder's name, less the parts that every Space Ranger run shares."""
    path = path.absolute() if path.name not in ("", "..") else path.resolve()
    name = path.name.removesuffix(".gz")
    for standard in MATRICES:
        if name.endswith(standard):
            return name.removesuffix(standard).strip("_-. ") or sample_name(path.parent)
    if name == "outs":
        return sample_name(path.parent)
    return Path(name).stem if path.is_file() or suffix(path) == ".zarr" else name or "sample"
