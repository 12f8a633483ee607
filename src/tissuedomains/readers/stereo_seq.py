"""Stereo-seq's lists of molecules, summed into bins or cells in the chip's coordinates."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.readers.bins import SEGMENTED, of_squares, square_of, sum_molecules
from tissuedomains.readers.molecules import (
    COUNT_COLUMNS,
    GENE_COLUMNS,
    Molecules,
    Run,
    gef_molecules,
    gem_molecules,
)
from tissuedomains.readers.tables import open_file, suffix
from tissuedomains.readers.tenx import unique_names

# The ends of the names that are looked for in a folder, in order of preference.
BIN_FILES = (".tissue.gef", ".tissue.gem", ".gef", ".gem")
CELL_FILES = ("adjusted.cellbin.gef", "cellbin.gef", "adjusted.cellbin.gem", "cellbin.gem")
USUAL_PITCH = 0.5
USUAL_BIN = 25.0
# No cell is this many times as wide as the usual one.
BACKGROUND_WIDTH = 10


def find_stereo_seq(path: Path, *, cells: bool = False) -> Path | None:
    if path.is_dir():
        return _in_folder(path, cells)
    if suffix(path) in (".tsv", ".txt", ".csv"):
        with reading(path, "a table"), open_file(path) as file:
            names = set(re.findall(r"[\w.]+", file.read(4096).decode("latin-1").lower()))
        return path if names & set(COUNT_COLUMNS) and names & set(GENE_COLUMNS) else None
    return path if suffix(path) in (".gem", ".gef") else None


def _in_folder(folder: Path, cells: bool) -> Path | None:
    patterns = ("*", "feature_expression/*", "*/feature_expression/*", "*/*/feature_expression/*")
    files = [file for pattern in patterns for file in sorted(folder.glob(f"{pattern}.[gG][eE]*"))]
    names = {file: file.name.lower().removesuffix(".gz") for file in files if file.name[0] != "."}
    for ending in (*CELL_FILES, *BIN_FILES) if cells else (*BIN_FILES[:2], *CELL_FILES, *BIN_FILES):
        found = [file for file, name in names.items() if name.endswith(ending)]
        found = [file for file in found if ".protein." not in names[file]] or found
        if len(found) > 1:
            raise InputError(
                f"{folder} holds several lists of molecules: "
                f"{examples(file.name for file in found)}. Give one of those files as the input."
            )
        if found:
            return found[0]
    return None


def read_stereo_seq(path: Path, bin_size: float | str | None, unit: float | None) -> AnnData:
    """`unit` is the microns between the chip's spots, for a file that does not say."""
    with reading(path, "Stereo-seq output"):
        listed = (gef_molecules if suffix(path) == ".gef" else gem_molecules)(path)
        unit = listed.pitch or unit or USUAL_PITCH
        factors = {keys.MICRONS_PER_PIXEL: unit}
        if bin_size == SEGMENTED or (bin_size is None and listed.is_segmented):
            adata = _cells(listed, path)
        else:
            side = factors[keys.SPOT_DIAMETER] = float(bin_size or USUAL_BIN) / unit
            squares, counts = sum_molecules(
                (square_of(run.x, run.y, side), run.genes, run.counts) for run in listed.runs
            )
            adata = of_squares(squares, counts, side, _features(listed))
    adata.uns[keys.SPATIAL] = {path.name.split(".")[0]: {keys.SCALE_FACTORS: factors}}
    return adata


def _features(listed: Molecules) -> pd.DataFrame:
    features = pd.DataFrame(index=unique_names(listed.genes))
    return features.assign(**{keys.FEATURE_TYPES: "Antibody Capture"} if listed.is_protein else {})


def _cells(listed: Molecules, path: Path) -> AnnData:
    """Each cell lies at the mean of its molecules."""
    moments = []

    def by_cell(run: Run) -> tuple[Ints, Ints, Floats]:
        if run.cells is None:
            raise InputError(
                f"{path} does not assign its molecules to cells. Give SAW's cellbin .gef or .gem "
                "file, or --bin-size in microns."
            )
        x, y = run.x.astype(float), run.y.astype(float)
        terms = pd.DataFrame({"x": x, "y": y, "square": x**2 + y**2, "n": 1.0})
        moments.append(terms.groupby(run.cells).sum())
        return run.cells, run.genes, run.counts

    cells, counts = sum_molecules(map(by_cell, listed.runs))
    sums = pd.concat(moments).groupby(level=0).sum()
    means = sums.div(sums["n"], axis=0)
    variances = (means["square"] - means["x"] ** 2 - means["y"] ** 2).to_numpy()
    # Some tools number cells from 0, and others give 0 to the molecules outside every cell.
    is_cell = (cells > 0) | (variances <= BACKGROUND_WIDTH**2 * max(np.median(variances), 1))
    counts.resize(len(cells), len(listed.genes))
    return AnnData(
        counts[is_cell],
        pd.DataFrame(index=cells[is_cell].astype(str)),
        _features(listed),
        obsm={keys.SPATIAL: means[["x", "y"]].to_numpy()[is_cell]},
    )
