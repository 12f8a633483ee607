"""Space Ranger's output, as it writes it or as GEO serves it: flat, prefixed and gzipped."""

import json
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Ints
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.images.plain import decode_picture
from tissuedomains.readers.barcodes import match_barcodes, read_by_barcode
from tissuedomains.readers.numerals import DECIMAL_MARK, SEPARATOR, numbers
from tissuedomains.readers.tables import find_column, open_file, read_table, suffix
from tissuedomains.readers.tenx import library_ids, read_tenx

MATRICES = (
    "filtered_feature_bc_matrix.h5",
    "filtered_feature_bc_matrix",
    "matrix.mtx",
    "raw_feature_bc_matrix.h5",
    "raw_feature_bc_matrix",
)
POSITIONS = tuple(
    f"tissue_positions{end}"
    for end in (".csv", "_list.csv", ".parquet", "_list.txt", ".tsv", ".txt", ".xlsx", "_list.xlsx")
)
POSITION_COLUMNS = (
    "barcode", "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"
)  # fmt: skip
ROW = re.compile(r"[ACGT]+-\d+(,-?[\d.]+){5}")
USUAL_BIN = 8
HD_FOLDERS = re.compile(r"square_\d+um|segmented_outputs")
AGGREGATED = tuple(f"aggr_{name}" for name in POSITIONS)
LONGEST_LINK = 2048
# The shares of the tissue's spots on which a matrix and its positions may disagree, both ways.
FILTERED_SLACK, RAW_SLACK = 0.005, 0.05
# In a raw matrix, tissue is told from glass only if it has this many times the counts.
RAW_CONTRAST = 5


@dataclass(frozen=True)
class Layout:
    """Where one sample's files are."""

    folder: Path
    prefix: str
    matrix: Path | None

    def find(self, *names: str) -> Path | None:
        inside = [self.folder / f"{self.prefix}spatial", self.folder / "spatial"]
        spatial = next((found for folder in inside if (found := _files(folder))), [])
        files = spatial + _files(self.folder)
        for name in names:
            if own := [file for file in files if _prefix(file, name) == self.prefix]:
                return own[0]
        # A download can name the matrix alone, or number each file differently.
        if any(_prefix(file, name) is not None for file in spatial for name in POSITIONS):
            files = spatial
        for name in names:
            if len(found := [file for file in files if _prefix(file, name) is not None]) == 1:
                return found[0] if inside[0].is_dir() or len(_layouts(self.folder)) <= 1 else None
        return None

    def picture(self, name: str) -> Path | None:
        """Visium HD's bins have only links to the run's pictures, which copying often breaks."""
        own = self.find(name)
        if own and own.is_file() and not _is_dead_link(own):
            return own
        folder = self.folder.absolute()
        above = folder.parents[:2] if HD_FOLDERS.fullmatch(folder.name) else ()
        return next(filter(Path.is_file, (outs / "spatial" / name for outs in above)), own)


def _is_dead_link(file: Path) -> bool:
    """A link that an archive turned into a text file holding its target, or into nothing."""
    if file.stat().st_size > LONGEST_LINK or file.suffix == ".gz":
        return False
    return not file.read_bytes().startswith((b"\x89PNG", b"\xff\xd8"))


def _files(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [file for file in files if not file.name.startswith(".")]


def _prefix(file: Path, name: str) -> str | None:
    bare = file.name.removesuffix(".gz")
    return bare[: -len(name)] if bare.lower().endswith(name) else None


def _layouts(folder: Path) -> list[Layout]:
    by_prefix: dict[str, Layout] = {}
    for name in MATRICES:
        for file in _files(folder):
            if (prefix := _prefix(file, name)) is not None:
                by_prefix.setdefault(prefix, Layout(folder, prefix, file))
    # Beside Space Ranger's own matrix and spatial folder, one without positions is a stray.
    if "" in by_prefix and (folder / "spatial").is_dir():
        files = _files(folder) + _files(folder / "spatial")
        placed = {_prefix(file, name) for file in files for name in (*POSITIONS, "spatial")}
        return [layout for prefix, layout in by_prefix.items() if prefix in placed]
    return list(by_prefix.values())


def has_counts(folder: Path) -> bool:
    outs = folder / "outs" if (folder / "outs").is_dir() else folder
    return any(map(_layouts, (outs, *_bin_folders(outs, None))))


def samples_in(folder: Path) -> list[Path]:
    """The matrix of each sample in a download folder."""
    return sorted(layout.matrix for layout in _layouts(folder) if layout.matrix)


def locate(path: Path, bin_size: float | None = None) -> Layout:
    """Find the sample that a run folder, an `outs` folder or a matrix file belongs to.

    Of Visium HD's bins, it takes the largest that make up `bin_size`.
    """
    if path.is_file() or path.name.endswith(MATRICES):
        prefixes = [prefix for name in MATRICES if (prefix := _prefix(path, name)) is not None]
        folder = path.parent.parent if path.parent.name in MATRICES else path.parent
        return Layout(folder, prefixes[0] if prefixes else "", path)
    outs = path / "outs" if (path / "outs").is_dir() else path
    for folder in (outs, *_bin_folders(outs, bin_size)):
        layouts = _layouts(folder)
        if len(layouts) > 1:
            raise InputError(
                f"{folder} holds several samples: {examples(one.prefix for one in layouts)}. "
                "Give the matrix file of one as the input."
            )
        if layouts:
            return layouts[0]
    return Layout(outs, "", None)


def is_aggregated(path: Path) -> bool:
    """Whether `spaceranger aggr` joined several sections in this folder or matrix."""
    return _is_joined(locate(path).find(*POSITIONS, *AGGREGATED))


def _is_joined(positions: Path | None) -> bool:
    return positions is not None and AGGREGATED[0].removesuffix(".csv") in positions.name.lower()


def _bin_folders(outs: Path, wanted: float | None) -> list[Path]:
    found = {
        int(match[1]): folder
        for folder in _files(outs / "binned_outputs") + _files(outs)
        if (match := re.fullmatch(r"square_(\d+)um", folder.name))
    }
    sizes = sorted(found, key=lambda size: (size != USUAL_BIN or bool(wanted), -size))
    if found and wanted and not (sizes := [size for size in sizes if wanted % size == 0]):
        raise InputError(
            f"{outs} has bins of {sorted(found)} µm. Give --bin-size one of these, or a multiple."
        )
    return [found[size] for size in sizes]


def no_counts(path: Path) -> InputError:
    if stored := sorted(file.name for file in path.glob("*.h5ad")):
        return InputError(f"{path} holds {examples(stored)}. Give each as an input of its own.")
    return InputError(
        f"{path} has no counts: no filtered_feature_bc_matrix.h5, and no matrix.mtx. Give Space "
        "Ranger's outs folder, another platform's output, an .h5ad file or a table of counts."
    )


def read_space_ranger(layout: Layout, sample: str, *, images: bool) -> AnnData:
    positions_file = layout.find(*POSITIONS, *AGGREGATED)
    if positions_file is None:
        if layout.matrix is None:
            raise no_counts(layout.folder)
        raise InputError(
            f"{layout.folder} has no coordinates: spatial/tissue_positions.csv is missing. Copy "
            "Space Ranger's spatial folder beside the matrix, or give --coordinates."
        )
    positions = read_positions(positions_file)
    spots_alone = pd.DataFrame(index=positions.index)
    adata = read_tenx(layout.matrix) if layout.matrix else AnnData(obs=spots_alone)
    rows = match_barcodes(adata.obs_names, positions.index, positions_file)
    if (rows < 0).any():
        raise InputError(
            f"{positions_file} lacks {(rows < 0).sum():,} of the matrix's {len(rows):,} barcodes, "
            f"such as {examples(adata.obs_names[rows < 0])}. Use both files of the same run, whole."
        )
    if layout.matrix:
        is_raw = "raw_feature" in str(layout.matrix.relative_to(layout.folder))
        is_inside = positions["in_tissue"].to_numpy() != 0
        _check_same_tissue(adata, rows, is_inside, positions_file, is_raw=is_raw)
    positions = positions.iloc[rows]
    adata.obsm[keys.SPATIAL] = positions[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy()
    for name in ("in_tissue", "array_row", "array_col"):
        adata.obs[name] = positions[name].to_numpy()
    if _is_joined(positions_file):
        names = adata.obs["library_id"] = _libraries(layout, adata.obs_names)
        folders = {name: layout.folder / "spatial" / Path(name).name for name in names.categories}
        adata.uns[keys.SPATIAL] = {
            name: read_images(Layout(folder, "", None), images) for name, folder in folders.items()
        }
    else:
        adata.uns[keys.SPATIAL] = {sample: read_images(layout, images)}
    if table := layout.find("barcode_fluorescence_intensity.csv"):
        stains = read_by_barcode(table, adata.obs_names)
        stains = stains.loc[:, stains.columns.str.lower().str.endswith(("_mean", "_stdev"))]
        adata.obsm[keys.FLUORESCENCE] = stains.apply(numbers, source=table)
    return adata


def _check_same_tissue(
    adata: AnnData, rows: Ints, is_inside: Bools, source: Path, *, is_raw: bool
) -> None:
    """Every slide has the same barcodes, so only where the tissue lies tells two samples apart.

    A mismatch one way alone is ordinary: people drop spots from the matrix, or from the tissue.
    """
    if is_inside[rows].all() or not is_inside.any():
        return
    depths = np.zeros(len(is_inside))
    depths[rows] = np.asarray(adata.X.sum(axis=1)).ravel()
    is_bare, is_covered, least = ~np.isin(np.arange(len(depths)), rows), depths > 0, FILTERED_SLACK
    if is_raw or is_bare.mean() < FILTERED_SLACK:
        background, usual = np.quantile(depths[~is_inside], 0.25), np.median(depths[is_inside])
        if usual <= RAW_CONTRAST * max(background, 1):
            return
        is_bare, is_covered, least = depths <= 2 * background, depths > usual / 2, RAW_SLACK
    n_outside, n_bare = (is_covered & ~is_inside).sum(), (is_bare & is_inside).sum()
    if min(n_outside, n_bare) > max(least * is_inside.sum(), 5):
        raise InputError(
            f"{source} seems to be another sample's: it puts {n_outside:,} barcodes that have "
            f"counts outside the tissue, and {n_bare:,} that have none inside it. Use the filtered "
            "matrix and the spatial folder of the same run."
        )


def _libraries(layout: Layout, barcodes: pd.Index) -> pd.Categorical:
    """`spaceranger aggr` ends each barcode with its library's place in the list."""
    names: list[str] = []
    if sheet := layout.find("aggregation.csv", "aggregation_csv.csv"):
        listed = find_column(read_table(sheet), ["library_id", "sample_id"])
        names = [] if listed is None else listed.astype(str).tolist()
    if not names and layout.matrix and suffix(layout.matrix) == ".h5":
        names = library_ids(layout.matrix)
    known = {str(number): name for number, name in enumerate(names, start=1)}
    for folder in _files(layout.folder / "spatial"):
        if number := read_images(Layout(folder, "", None), False)[keys.SCALE_FACTORS].get("gem_id"):
            known.setdefault(str(int(number)), folder.name)
    codes, ends = pd.factorize(barcodes.str.extract(r"[-.](\d+)$", expand=False).fillna("1"))
    return pd.Categorical.from_codes(codes, [known.get(end, f"library {end}") for end in ends])


def read_positions(path: Path) -> pd.DataFrame:
    """The six standard columns, indexed by barcode, with or without their header."""
    with suppress(ValueError, OSError, EOFError, zlib.error):
        return _as_written(path)
    table = read_table(path)
    columns = [find_column(table, [name]) for name in POSITION_COLUMNS]
    if columns[0] is None and columns[-1] is not None:
        columns[0] = table.iloc[:, 0]
    if any(column is None for column in columns):
        if not str(table.columns[-3:][0])[:1].isdecimal():
            if all(column is None for column in columns[-2:]) and table.shape[1] >= 6:
                columns = [table.iloc[:, i] for i in range(-6, 0)]
        elif table.shape[1] == len(columns):
            columns = [column for _, column in read_table(path, header=False).items()]
    found = [column for column in columns if column is not None]
    if len(found) < len(POSITION_COLUMNS):
        raise InputError(
            f"{path} should have the columns {', '.join(POSITION_COLUMNS)}, but starts with "
            f"{examples(table.columns, 7)}. Use the file as Space Ranger wrote it."
        )
    barcodes, in_tissue, *places = found
    if not pd.api.types.is_numeric_dtype(in_tissue):
        in_tissue = in_tissue.str.upper().replace({"TRUE": "1", "FALSE": "0"})
    for column in places if table.attrs.get(SEPARATOR) == ";" else ():
        # No pixel is given to a thousandth, so 2.427 is a spreadsheet's 2427.
        column.attrs[DECIMAL_MARK] = column.attrs.get(DECIMAL_MARK) or ","
    parsed = [numbers(column, path) for column in (in_tissue, *places)]
    positions = pd.concat(parsed, axis=1, keys=POSITION_COLUMNS[1:]).set_axis(barcodes.to_numpy())
    if (gaps := positions.isna().any(axis=1)).any():
        raise InputError(
            f"{path} has empty cells for {examples(positions.index[gaps])}. Copy the file in full."
        )
    return positions.apply(lambda x: x.astype(np.int64) if (x % 1 == 0).all() else x)


def _as_written(path: Path) -> pd.DataFrame:
    """Space Ranger's own file needs no tidying, which is slow. Any other raises ValueError."""
    if suffix(path) == ".parquet":
        with open_file(path) as file:
            table = pd.read_parquet(file)
    else:
        with open_file(path) as file:
            first = file.readline(200).decode().strip()
        if not (has_header := first == ",".join(POSITION_COLUMNS)) and not ROW.fullmatch(first):
            raise ValueError
        table = pd.read_csv(path, header=None, skiprows=int(has_header), dtype={0: str})
        table.columns = pd.Index(POSITION_COLUMNS)
    if tuple(table.columns) != POSITION_COLUMNS or table.isna().any(axis=None):
        raise ValueError
    table = table.set_index("barcode").rename_axis(None)
    if any(kind.kind not in "iuf" for kind in table.dtypes):
        raise ValueError
    return table.astype(dict.fromkeys(POSITION_COLUMNS[1:4], np.int64))


def read_images(layout: Layout, images: bool) -> dict[str, Any]:
    record: dict[str, Any] = {keys.IMAGES: {}, keys.SCALE_FACTORS: {}}
    if path := layout.find("scalefactors_json.json"):
        with reading(path, "scale factors"), open_file(path) as file:
            factors = json.load(file).items()
        record[keys.SCALE_FACTORS] = {
            name: float(value) for name, value in factors if isinstance(value, int | float)
        }
    for name in keys.BUNDLED_IMAGES if images else ():
        if path := layout.picture(f"tissue_{name}_image.png"):
            with reading(path, "an image"), open_file(path) as file:
                record[keys.IMAGES][name] = decode_picture(file)
    return record
