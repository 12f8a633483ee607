"""Stereo-seq's two formats, GEM text and GEF, a run of rows at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.limits import check_size
from tissuedomains.core.parallel import spans
from tissuedomains.readers.table_shape import split_lines
from tissuedomains.readers.tables import LINES_TO_INSPECT, find_column, open_file

GENE_COLUMNS = ("genename", "geneid", "gene")
COUNT_COLUMNS = ("midcount", "midcounts", "umicount")
CELL_COLUMNS = ("cellid", "cell_id", "cell", "label")
ROWS_AT_A_TIME = 4_000_000
# Microns between a chip's spots, by the start of its serial number, as STOmics' geftools has them.
CHIP_PITCHES = {
    0.5: ("A", "B", "C", "D", "Y", "FP2", "SS2"),
    0.6: ("FP1", "SS1"),
    0.7: ("E1", "G1", "DP40"),
    0.715: ("U", "V", "W", "X", "F3", "K2", "P1", "S2", "V3", "DP84", "SS84"),
    0.8: ("F1", "V1"),
    0.85: ("DP8",),
    0.9: ("N1", "S1", "CL1"),
}


class Run(NamedTuple):
    x: Ints
    """Spots from the chip's corner. `y` likewise."""
    y: Ints
    genes: Ints
    counts: Floats
    cells: Ints | None = None


@dataclass(frozen=True)
class Molecules:
    runs: Iterator[Run]
    genes: list[str]
    """Complete once the runs have been read."""
    pitch: float | None
    is_segmented: bool
    is_protein: bool


def _pitch_of(serial: str) -> float | None:
    if not re.match(r"[A-Z]{1,2}\d{5}", serial):
        return None
    known = [
        (len(s), pitch)
        for pitch, starts in CHIP_PITCHES.items()
        for s in starts
        if serial.startswith(s)
    ]
    return max(known)[1] if known else None


def gem_molecules(path: Path) -> Molecules:
    with open_file(path, "rt", encoding="utf-8-sig") as file:
        start = list(islice(file, LINES_TO_INSPECT))
    lines = list(takewhile(lambda line: line.startswith("#"), start))
    pairs = (line[1:].partition("=") for line in lines)
    header = {name.strip().lower(): value.strip() for name, _, value in pairs}
    size = header.get("binsize", "1").lower().removeprefix("bin")
    if size not in ("1", "cell"):
        raise InputError(f"{path} is already binned. Give the bin1 GEM or the tissue.gef file.")
    options: dict[str, Any] = {"skiprows": len(lines), "keep_default_na": False}
    options["sep"] = split_lines(start[len(lines) :])[0]
    empty = pd.read_csv(path, nrows=0, **options)
    wanted = (GENE_COLUMNS, ["x"], ["y"], COUNT_COLUMNS, CELL_COLUMNS)
    gene, x, y, count, cell = (getattr(find_column(empty, names), "name", None) for names in wanted)
    if None in (gene, x, y, count):
        raise InputError(
            f"{path} needs the columns geneID, x, y and MIDCount, and has "
            f"{examples(empty.columns, 6)}."
        )
    left, top = (int(header.get(name) or 0) for name in ("offsetx", "offsety"))
    genes: list[str] = []

    def runs() -> Iterator[Run]:
        kinds = {gene: "category"} | dict.fromkeys(filter(None, (x, y, count, cell)), np.int64)
        with pd.read_csv(
            path, usecols=list(kinds), dtype=kinds, chunksize=ROWS_AT_A_TIME, **options
        ) as tables:
            for table in tables:
                codes, names = pd.factorize(table[gene])
                names = names.astype(str).str.strip()
                genes.extend(names.difference(genes, sort=False))
                yield Run(
                    table[x].to_numpy() + left,
                    table[y].to_numpy() + top,
                    pd.Index(genes).get_indexer(names)[codes],
                    table[count].to_numpy(),
                    table[cell].to_numpy() if cell else None,
                )

    chip = header.get("stereo-seqchip") or header.get("stereochip") or ""
    # A file's name is trusted only for the long serial numbers, which nothing else resembles.
    chip = chip or "".join(re.findall(r"(?<![A-Za-z])[A-Z]{1,2}\d{9}", path.name)[:1])
    is_segmented = size == "cell" or header.get("bintype", "").lower() == "cellbin"
    is_segmented |= "cellbin" in path.name.lower() and cell is not None
    is_protein = header.get("omics", "").lower() == "proteomics"
    return Molecules(runs(), genes, _pitch_of(chip), is_segmented, is_protein)


def gef_molecules(path: Path) -> Molecules:
    with h5py.File(path, "r") as file:
        is_segmented = "geneExp/bin1" not in file
        if is_segmented and "cellBin/cellExp" not in file:
            raise InputError(f"{path} has no bin1 counts. Give the run's tissue.gef file.")
        group = file["cellBin" if is_segmented else "geneExp/bin1"]
        values, listed = group["cellExp" if is_segmented else "expression"], group["gene"]
        check_size(path, "stored values", values.size)
        check_size(path, "features", listed.size)
        fields = [
            listed[one] for one in ("geneName", "gene", "geneID") if one in listed.dtype.names
        ]
        genes = [next(filter(None, names), b"").decode() for names in zip(*fields, strict=True)]
        nanometres = _number(values, "resolution") or _number(file, "resolution")
        is_protein = "proteomics" in str(file.attrs.get("omics")).lower()
    runs = (_gef_cells if is_segmented else _gef_spots)(path)
    return Molecules(runs, genes, nanometres / 1000 or None, is_segmented, is_protein)


def _number(node: Any, name: str) -> int:
    return int(np.ravel(node.attrs.get(name, 0))[0])


def _gef_spots(path: Path) -> Iterator[Run]:
    with h5py.File(path, "r") as file:
        molecules = file["geneExp/bin1/expression"]
        left, top = _corner(molecules) or (_number(file, "offsetX"), _number(file, "offsetY"))
        # The molecules are listed gene by gene.
        ends = np.cumsum(file["geneExp/bin1/gene"]["count"], dtype=np.int64)
        for span in spans(len(molecules), ROWS_AT_A_TIME):
            rows = molecules[span]
            genes = np.searchsorted(ends, np.arange(span.start, span.stop), "right")
            yield Run(rows["x"] + left, rows["y"] + top, genes, rows["count"])


def _corner(molecules: Any) -> tuple[int, int] | None:
    """Older writers count from minX and minY, and newer ones only record the least x and y."""
    corner = _number(molecules, "minX"), _number(molecules, "minY")
    if not any(corner) or not len(molecules):
        return None
    parts = (molecules[span] for span in spans(len(molecules), ROWS_AT_A_TIME))
    least = np.min([(rows["x"].min(), rows["y"].min()) for rows in parts], axis=0)
    return corner if (least < corner).any() else None


def _gef_cells(path: Path) -> Iterator[Run]:
    with h5py.File(path, "r") as file:
        check_size(path, "spots", file["cellBin/cell"].size)
        cells, counted = file["cellBin/cell"][:], file["cellBin/cellExp"]
        x, y = (cells[axis].astype(int) + _number(file, f"offset{axis.upper()}") for axis in "xy")
        ids = cells["id"] if "id" in cells.dtype.names else np.arange(len(cells))
        ends = np.cumsum(cells["geneCount"], dtype=np.int64)
        for span in spans(len(counted), ROWS_AT_A_TIME):
            rows = counted[span]
            own = np.searchsorted(ends, np.arange(span.start, span.stop), "right")
            yield Run(x[own], y[own], rows["geneID"], rows["count"], ids[own].astype(np.int64))
