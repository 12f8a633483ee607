"""Cells from the imaging platforms: Xenium, MERSCOPE and CosMx."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.core.memory import BYTES_PER_STORED_VALUE, check_memory
from tissuedomains.readers.barcodes import match_barcodes
from tissuedomains.readers.columns import REMARKS, words
from tissuedomains.readers.controls import LARGEST_PROTEIN_PANEL, are_no_targets, is_control
from tissuedomains.readers.identifiers import UNNAMED, identifier_columns
from tissuedomains.readers.measured_columns import holds_numbers
from tissuedomains.readers.numerals import as_numbers, numbers, numeric_matrix
from tissuedomains.readers.tables import (
    TABLE_SUFFIXES,
    find_column,
    open_file,
    plain,
    read_table,
    table_parts,
)
from tissuedomains.readers.tenx import STAINS, read_tenx, unique_names
from tissuedomains.spatial.sampling import even_rows

NOT_GENES = ("", "cell", "cell_id", "entityid", "fov", "slide_id")
TOTALS = ("transcript_counts", "transcript_count", "ncount_rna")
LEAST_AGREEMENT = 0.3
AREAS = ("area", "area_um2")


def _first_column(names: Sequence[str]) -> Callable[[pd.DataFrame], pd.Series]:
    def identify(table: pd.DataFrame) -> pd.Series:
        if (ids := find_column(table, names)) is None:
            ids = table.iloc[:, next(iter(identifier_columns(table.iloc[:, :2])), 0)]
        return ids.str.decode("utf-8") if isinstance(ids.iloc[0], bytes) else ids.astype(str)

    return identify


def _field_and_cell(table: pd.DataFrame) -> pd.Series:
    """CosMx numbers cells within each field. Cell 0 holds the field's unassigned molecules."""
    fields, cells = (
        find_column(table, ["fov"]),
        table.get("cell_ID", find_column(table, ["cell_id"])),
    )
    if fields is None or cells is None:
        raise InputError(f"A CosMx table needs fov and cell_ID, and has {examples(table.columns)}.")
    fields, cells = (one.astype(str).str.removesuffix(".0") for one in (fields, cells))
    return (fields + "_" + cells).where(cells != "0")


@dataclass(frozen=True)
class Platform:
    name: str
    counts: str
    """The end of the file's name, before its suffix. `cells` likewise."""
    cells: str
    axes: tuple[str, str]
    identify: Callable[[pd.DataFrame], pd.Series]
    in_microns: bool


PLATFORMS = (
    Platform(
        "Xenium",
        "cell_feature_matrix",
        "cells",
        ("x_centroid", "y_centroid"),
        _first_column(["cell_id"]),
        True,
    ),
    Platform(
        "MERSCOPE",
        "cell_by_gene",
        "cell_metadata",
        ("center_x", "center_y"),
        _first_column(["entityid", "cell"]),
        True,
    ),
    Platform(
        "CosMx",
        "exprmat_file",
        "metadata_file",
        ("centerx_global_px", "centery_global_px"),
        _field_and_cell,
        False,
    ),
)
# The quickest to read first. A folder has no suffix.
SUFFIXES = (".h5", ".parquet", *TABLE_SUFFIXES, "")


def _by_prefix(folder: Path, ending: str) -> dict[str, Path]:
    found: dict[str, Path] = {}
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    for kind in SUFFIXES:
        for file in files:
            if (name := file.name.lower().removesuffix(".gz")).endswith(ending + kind):
                found.setdefault(name.removesuffix(ending + kind), file)
    return found


def find_cells(path: Path) -> tuple[Platform, list[Path]] | None:
    """The platform and the count files, if `path` is such a file or a folder of them."""
    for platform in PLATFORMS:
        if platform.counts in path.name.lower() and _is_output(platform, path):
            return platform, [path]
        for folder in (path, path / "outs"):
            if folder.is_dir() and (found := _by_prefix(folder, platform.counts)):
                return platform, list(found.values())
    return None


def _is_output(platform: Platform, path: Path) -> bool:
    """A table with such a name and no table of cells beside it is an ordinary one."""
    is_counts = path.name.lower().split(".")[0].endswith(platform.counts) or path.is_file()
    return is_counts and (
        platform.name == "Xenium" or bool(_by_prefix(path.parent, platform.cells))
    )


def read_counts(platform: Platform, path: Path, *, is_protein: bool = False) -> AnnData:
    adata = read_tenx(path) if platform.name == "Xenium" else _read_wide_table(platform, path)
    controls = is_control(adata.var)
    if platform.name == "CosMx":
        others = are_no_targets(adata.var_names)
        are_means = adata.n_vars <= LARGEST_PROTEIN_PANEL and (adata.X.data % 1).any()
        if is_protein or others.any() or are_means:
            adata.var[keys.FEATURE_TYPES], adata.var[keys.IS_INTENSITY] = STAINS, True
            controls |= others
    if controls.any():
        adata = AnnData(adata.X[:, np.flatnonzero(~controls)], adata.obs, adata.var[~controls])
    return adata


def read_cells(platform: Platform, path: Path) -> AnnData:
    prefix = path.name.lower().rpartition(platform.counts)[0]
    tables = _by_prefix(path.parent, platform.cells)
    is_alone = len(tables) == 1 and len(_by_prefix(path.parent, platform.counts)) == 1
    if (source := tables.get(prefix, next(iter(tables.values())) if is_alone else None)) is None:
        raise InputError(
            f"{path} has no {platform.cells} table beside it, so its cells have no coordinates. "
            f"Copy that file from {platform.name}'s output, or give --coordinates."
        )
    table = read_table(
        source, only=[*NOT_GENES, "x", *platform.axes, *TOTALS, *AREAS, "assay_type"]
    )
    axes = [own for axis in platform.axes if (own := find_column(table, [axis])) is not None]
    if len(axes) < 2:
        raise InputError(f"{source} lacks the columns {' and '.join(platform.axes)}.")
    if (slides := find_column(table, ["slide_id"])) is not None and slides.nunique() > 1:
        raise InputError(
            f"{source} holds the slides {examples(slides.dropna().unique())}, whose coordinates "
            "may overlap. Export each on its own, and give them all as inputs."
        )
    assay = find_column(table, ["assay_type"])
    is_protein = assay is not None and bool((assay.astype(str).str.lower() == "protein").all())
    adata = read_counts(platform, path, is_protein=is_protein)
    rows = match_barcodes(adata.obs_names, pd.Index(platform.identify(table)), source)
    if (rows < 0).any():
        raise InputError(
            f"{source} lacks {(rows < 0).sum():,} of the {len(rows):,} cells, such as "
            f"{examples(adata.obs_names[rows < 0])}. Use both files of the same run, whole."
        )
    adata.obsm[keys.SPATIAL] = np.column_stack([numbers(axis, source) for axis in axes])[rows]
    if (totals := find_column(table, TOTALS)) is not None:
        _check_totals(adata, as_numbers(totals, source).to_numpy()[rows], source)
    if platform.in_microns:
        adata.uns[keys.IN_MICRONS] = True
    elif microns := _pixel_size(table, source):
        factors = {keys.SCALE_FACTORS: {keys.MICRONS_PER_PIXEL: microns}}
        adata.uns[keys.SPATIAL] = {path.name[: len(prefix)].strip("_") or path.parent.name: factors}
    if (about := _by_prefix(path.parent, "experiment.xenium").get(prefix)) and platform.in_microns:
        with reading(about, "Xenium's description of a run"), open_file(about) as file:
            if microns := json.load(file).get("pixel_size"):
                adata.uns[keys.XENIUM_PIXEL] = float(microns)
    return adata


def _check_totals(adata: AnnData, stated: Floats, source: Path) -> None:
    """Cells that are merely numbered have the same IDs in every run, but not the same totals."""
    rows = even_rows(adata.n_obs, 5000)
    is_gene = ~adata.var.get(keys.IS_INTENSITY, np.zeros(adata.n_vars, bool))
    pairs = pd.DataFrame({"stated": stated[rows], "found": adata.X[rows] @ np.asarray(is_gene)})
    # Totals that do not vary, or too few, have no correlation, and pass.
    if pairs.rank().corr(min_periods=100).iloc[0, 1] < LEAST_AGREEMENT:
        raise InputError(
            f"The totals of transcripts in {source} are not those of the same cells in the counts, "
            "as if it were another sample's. Use both files of the same run."
        )


def _pixel_size(table: pd.DataFrame, source: Path) -> float | None:
    """Later CosMx exports give each cell's area in both pixels and square microns."""
    pixels, microns = (find_column(table, [name]) for name in AREAS)
    if pixels is None or microns is None:
        return None
    ratio = (as_numbers(microns, source) / as_numbers(pixels, source)).median()
    return float(ratio**0.5) if 0 < ratio < np.inf else None


def _may_be_gene(name: str) -> bool:
    return not (
        plain(name) in NOT_GENES or UNNAMED.fullmatch(name) or REMARKS.fullmatch(words(name))
    )


def _read_wide_table(platform: Platform, path: Path) -> AnnData:
    """A part at a time, since the table is dense and can be larger than memory."""
    parts, names, n_values, is_gene = [], [], 0, None
    for table in table_parts(path, text=False):
        cells = platform.identify(table)
        if is_gene is None:
            is_gene = holds_numbers(table) & np.array([_may_be_gene(name) for name in table])
        genes = table.loc[cells.notna(), is_gene]
        parts.append(sparse.csr_matrix(numeric_matrix(genes, path)))
        names.append(cells.dropna().to_numpy(object))
        check_memory(path, 2 * BYTES_PER_STORED_VALUE * (n_values := n_values + parts[-1].nnz))
    if not (barcodes := pd.Index(np.concatenate(names))).is_unique:
        raise InputError(
            f"{path} lists {examples(barcodes[barcodes.duplicated()].unique())} more than once. "
            "A spreadsheet rounds long IDs, so use the file as the instrument wrote it."
        )
    var = pd.DataFrame(index=unique_names(genes.columns))
    return AnnData(sparse.vstack(parts, "csr"), pd.DataFrame(index=barcodes), var)
