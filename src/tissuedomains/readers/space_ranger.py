"""Space Ranger's counts, positions and pictures as one AnnData."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.images.plain import decode_picture
from tissuedomains.readers.barcodes import match_barcodes, read_by_barcode
from tissuedomains.readers.numerals import numbers
from tissuedomains.readers.positions import check_same_tissue, read_positions
from tissuedomains.readers.run_folder import (
    AGGREGATED,
    POSITIONS,
    Layout,
    files_in,
    is_joined,
    no_counts,
)
from tissuedomains.readers.tables import find_column, open_file, read_table, suffix
from tissuedomains.readers.tenx import library_ids, read_tenx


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
        check_same_tissue(adata, rows, is_inside, positions_file, is_raw=is_raw)
    positions = positions.iloc[rows]
    adata.obsm[keys.SPATIAL] = positions[["pxl_col_in_fullres", "pxl_row_in_fullres"]].to_numpy()
    for name in ("in_tissue", "array_row", "array_col"):
        adata.obs[name] = positions[name].to_numpy()
    if is_joined(positions_file):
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


def _libraries(layout: Layout, barcodes: pd.Index) -> pd.Categorical:
    """`spaceranger aggr` ends each barcode with its library's place in the list."""
    names: list[str] = []
    if sheet := layout.find("aggregation.csv", "aggregation_csv.csv"):
        listed = find_column(read_table(sheet), ["library_id", "sample_id"])
        names = [] if listed is None else listed.astype(str).tolist()
    if not names and layout.matrix and suffix(layout.matrix) == ".h5":
        names = library_ids(layout.matrix)
    known = {str(number): name for number, name in enumerate(names, start=1)}
    for folder in files_in(layout.folder / "spatial"):
        if number := read_images(Layout(folder, "", None), False)[keys.SCALE_FACTORS].get("gem_id"):
            known.setdefault(str(int(number)), folder.name)
    codes, ends = pd.factorize(barcodes.str.extract(r"[-.](\d+)$", expand=False).fillna("1"))
    return pd.Categorical.from_codes(codes, [known.get(end, f"library {end}") for end in ends])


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
