"""Stereo-seq's lists of molecules, as GEM text or GEF, summed into bins."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.core.limits import check_size
from tissuedomains.core.parallel import spans
from tissuedomains.readers.bins import SEGMENTED, of_squares, square_of, sum_molecules
from tissuedomains.readers.tables import find_column, open_file, suffix
from tissuedomains.readers.tenx import unique_names

SUFFIXES = (".gem", ".gef")
COUNT_COLUMNS = ("midcount", "midcounts", "umicount")
MICRONS_PER_UNIT = 0.5
USUAL_BIN = 25.0
ROWS_AT_A_TIME = 4_000_000


def find_stereo_seq(path: Path) -> Path | None:
    if path.is_dir():
        found = [*path.glob("*.tissue.gef"), *path.glob("**/feature_expression/*.tissue.gef")]
        return found[0] if len(found) == 1 else None
    if suffix(path) in (".tsv", ".txt"):
        with reading(path, "a table"), open_file(path) as file:
            start = file.read(4096).lower()
        return path if any(f"\t{name}".encode() in start for name in COUNT_COLUMNS) else None
    return path if suffix(path) in SUFFIXES else None


def read_stereo_seq(path: Path, bin_size: float | str | None) -> AnnData:
    if bin_size == SEGMENTED:
        raise InputError("Stereo-seq is read as bins. For cells, give SAW's cellbin .h5ad file.")
    side = float(bin_size or USUAL_BIN) / MICRONS_PER_UNIT
    genes: list[str] = []
    with reading(path, "Stereo-seq output"):
        read = _gef_molecules if suffix(path) == ".gef" else _gem_molecules
        squares, counts = sum_molecules(read(path, side, genes))
    adata = of_squares(squares, counts, side, pd.DataFrame(index=unique_names(genes)))
    factors = {keys.MICRONS_PER_PIXEL: MICRONS_PER_UNIT, keys.SPOT_DIAMETER: side}
    adata.uns[keys.SPATIAL] = {path.name.split(".")[0]: {keys.SCALE_FACTORS: factors}}
    return adata


def _gef_molecules(
    path: Path, side: float, genes: list[str]
) -> Iterator[tuple[Ints, Ints, Floats]]:
    with h5py.File(path, "r") as file:
        if "geneExp/bin1" not in file:
            raise InputError(f"{path} has no bin1 counts. Give the run's tissue.gef file.")
        molecules, listed = file["geneExp/bin1/expression"], file["geneExp/bin1/gene"]
        check_size(path, "stored values", molecules.size)
        check_size(path, "features", listed.size)
        name = next(one for one in ("geneName", "gene", "geneID") if one in listed.dtype.names)
        genes += [gene.decode() for gene in listed[name]]
        # The molecules are listed gene by gene.
        ends = np.cumsum(listed["count"], dtype=np.int64)
        for span in spans(len(molecules), ROWS_AT_A_TIME):
            rows = molecules[span]
            features = np.searchsorted(ends, np.arange(span.start, span.stop), "right")
            yield square_of(rows["x"], rows["y"], side), features, rows["count"]


def _gem_molecules(
    path: Path, side: float, genes: list[str]
) -> Iterator[tuple[Ints, Ints, Floats]]:
    with open_file(path, "rt", encoding="utf-8-sig") as file:
        header = [line.strip() for line in takewhile(lambda line: line.startswith("#"), file)]
    if any(line.startswith("#BinSize=") and line != "#BinSize=1" for line in header):
        raise InputError(f"{path} is already binned. Give the bin1 GEM or the tissue.gef file.")
    with pd.read_csv(
        path, sep="\t", skiprows=len(header), keep_default_na=False, chunksize=ROWS_AT_A_TIME
    ) as tables:
        for table in tables:
            wanted = (("genename", "geneid"), ["x"], ["y"], COUNT_COLUMNS)
            found = [own for names in wanted if (own := find_column(table, names)) is not None]
            if len(found) < len(wanted):
                raise InputError(
                    f"{path} needs the columns geneID, x, y and MIDCount, and has "
                    f"{examples(table.columns, 6)}."
                )
            codes, names = pd.factorize(found[0].astype(str))
            genes += names.difference(genes, sort=False).tolist()
            x, y, counts = (own.astype(np.int64).to_numpy() for own in found[1:])
            yield square_of(x, y, side), pd.Index(genes).get_indexer(names)[codes], counts
