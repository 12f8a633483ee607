"""Recognising what kind of input a path is."""

import re
from os import PathLike
from pathlib import Path

import numpy as np
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError
from tissuedomains.readers import imaging, segmented, spots
from tissuedomains.readers.anndata_files import holds_samples, read_anndata
from tissuedomains.readers.bins import SEGMENTED, bin_size_of, binned
from tissuedomains.readers.coordinate_tables import add_coordinates
from tissuedomains.readers.count_tables import read_count_table
from tissuedomains.readers.run_folder import MATRICES, has_counts, is_aggregated, locate, samples_in
from tissuedomains.readers.samples import NO_COLUMN, copied, repeats_allowed, rows_by_sample
from tissuedomains.readers.space_ranger import read_space_ranger
from tissuedomains.readers.spatial_data import find_table, read_spatial_data
from tissuedomains.readers.stereo_seq import find_stereo_seq, read_stereo_seq
from tissuedomains.readers.tables import TABLE_SUFFIXES, suffix
from tissuedomains.readers.tenx import read_tenx

ANNDATA_SUFFIXES = (".h5ad", ".zarr")
TENX_SUFFIXES = (".h5", ".mtx")
# The ends of names that every run of a platform shares.
STANDARD_NAMES = re.compile(
    "(?i)("
    + "|".join([*MATRICES, *segmented.MATRICES, *(one.counts for one in imaging.PLATFORMS)])
    + r")(\.\w+)?$"
)
STANDARD_FOLDERS = re.compile(rf"outs|binned_outputs|square_\d+um|{segmented.FOLDER}")


def read(
    path: str | PathLike[str],
    *,
    coordinates: str | PathLike[str] | None = None,
    images: bool = True,
    bin_size: float | str | None = None,
    microns_per_unit: float | None = None,
) -> AnnData:
    """Read a platform's output, an AnnData or SpatialData store, or a table of counts.

    Parameters
    ----------
    coordinates
        A table of barcode, x and y, for counts that come without coordinates.
    images
        Whether to load Space Ranger's bundled pictures.
    bin_size
        Microns: picks Visium HD's bins, or sums anything finer into squares of this side.
        `"cells"` takes Visium HD's segmented cells.
    microns_per_unit
        The coordinates' scale, for `bin_size`, where the platform does not fix it.

    Returns
    -------
    The in-tissue spots, with `obsm["spatial"]`. Space Ranger's pictures and scale factors are in
    `uns["spatial"]`, as scanpy and squidpy expect.
    """
    path, size = Path(path).expanduser(), bin_size_of(bin_size)
    table = Path(coordinates).expanduser() if coordinates else None
    with repeats_allowed():
        adata = _in_tissue(_read_kind(path, table, images, size, microns_per_unit), path, table)
    if not isinstance(size, float):
        return adata
    if rows_by_sample(adata, None):
        raise InputError(f"{path} holds several samples, and bins must not join them. Bin each.")
    return adata if _molecules_at(path) else binned(adata, size, microns_per_unit)


def _in_tissue(adata: AnnData, path: Path, table: Path | None) -> AnnData:
    if table:
        add_coordinates(adata, table)
    else:
        try:
            adata.obsm[keys.SPATIAL] = spots.coordinates(adata)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    inside = spots.in_tissue(adata)
    if not inside.any():
        raise InputError(f"No spot of {path} is in the tissue. Check its in_tissue column.")
    return adata if inside.all() else copied(adata, np.flatnonzero(inside))


def _read_kind(
    path: Path, coordinates: Path | None, images: bool, size: float | str | None, unit: float | None
) -> AnnData:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if table := find_table(path):
        return read_spatial_data(table)
    if stored := _anndata_at(path):
        return read_anndata(stored)
    if cells := imaging.find_cells(path):
        platform, (counts, *others) = cells
        if others:
            raise InputError(
                f"{path} holds several sets of cells, such as {counts.name} and {others[0].name}. "
                "Give one of those files as the input."
            )
        return (imaging.read_counts if coordinates else imaging.read_cells)(platform, counts)
    if matrix := segmented.find_segmented(path, asked=size == SEGMENTED):
        return segmented.read_segmented(matrix, sample_name(path), images=images)
    if molecules := _molecules_at(path, cells=size == SEGMENTED):
        return read_stereo_seq(molecules, size, unit)
    if size == SEGMENTED:
        raise InputError(f"{path} has no {segmented.FOLDER}. Give --bin-size in microns.")
    if path.is_dir() or suffix(path) in TENX_SUFFIXES:
        layout = locate(path, float(size) if size else None)
        if coordinates and layout.matrix:
            return read_tenx(layout.matrix)
        return read_space_ranger(layout, sample_name(path), images=images)
    if suffix(path) in TABLE_SUFFIXES:
        return read_count_table(path, coordinates)
    advice = (
        "Export it from R as the manual shows"
        if suffix(path) in (".rds", ".rdata", ".rda")
        else "Give a platform's output folder, an .h5ad file or a table of counts"
    )
    raise InputError(f"{path} is not a kind of input that can be read. {advice}.")


def _anndata_at(path: Path) -> Path | None:
    if suffix(path) in ANNDATA_SUFFIXES:
        return path
    if len(inside := [file for file in path.glob("*.h5ad") if file.name[0] != "."]) != 1:
        return None
    # What someone saved into an instrument's folder may be any part of it, in any state.
    has_own = (
        has_counts(path)
        or imaging.find_cells(path)
        or segmented.find_segmented(path, asked=True)
        or find_stereo_seq(path)
    )
    if has_own:
        return None
    if runs := [one for one in path.iterdir() if one.is_dir() and imaging.find_cells(one)]:
        raise InputError(
            f"{path} holds both {inside[0].name} and an instrument's files in {runs[0].name}. "
            "Give the one to use as the input."
        )
    return inside[0]


def _molecules_at(path: Path, *, cells: bool = False) -> Path | None:
    is_other = path.is_dir() and (has_counts(path) or imaging.find_cells(path) or find_table(path))
    return None if is_other else find_stereo_seq(path, cells=cells)


def separate_inputs(path: Path) -> list[Path]:
    """Each sample of a download folder, or else the path itself."""
    found = samples_in(path)
    return found if len(found) > 1 and not imaging.find_cells(path) else [path]


def may_hold_samples(path: Path, coordinates: Path | None, sample_key: str | None) -> bool:
    """Whether the input must be read to learn if it has several samples."""
    if sample_key == NO_COLUMN:
        return False
    if (stored := _anndata_at(path)) and stored.is_file() and not (coordinates or sample_key):
        return holds_samples(stored)
    if coordinates or stored or find_table(path):
        return True
    if path.is_dir() or suffix(path) in TENX_SUFFIXES:
        return is_aggregated(path)
    return suffix(path) in TABLE_SUFFIXES and not (
        imaging.find_cells(path) or find_stereo_seq(path)
    )


def sample_name(path: Path) -> str:
    """A file's stem or a folder's name, less the parts that every run of a platform shares."""
    path = path.absolute() if path.name not in ("", "..") else path.resolve()
    name = path.name.removesuffix(".gz")
    if standard := STANDARD_NAMES.search(name):
        return name[: standard.start()].strip("_-. ") or sample_name(path.parent)
    if STANDARD_FOLDERS.fullmatch(name):
        return sample_name(path.parent)
    return Path(name).stem if path.is_file() or suffix(path) == ".zarr" else name or "sample"
