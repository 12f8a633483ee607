"""Seconds to write a table beside pandas, and to draw each map, at one size and ten times that."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from cohorts import timed
from scipy import sparse

import tissuedomains as td
from tissuedomains.outputs.tables import DIGITS, write_csv

SIZES = (140_000, 1_400_000)
N_DOMAINS, N_GENES = 12, 60
MICRONS_APART = 12


def cells(count: int) -> AnnData:
    """Simulated: cells at random places in bands, with random counts."""
    rng = np.random.default_rng(0)
    places = rng.random((count, 2))
    obs = {
        "domain": pd.Categorical.from_codes((places[:, 0] * N_DOMAINS).astype(int), range(1, 13)),
        "domain_confidence": places[:, 1],
    }
    counts = sparse.random_array((count, N_GENES), density=0.1, format="csr", dtype="f4", rng=rng)
    return AnnData(
        (5 * counts).ceil(),
        pd.DataFrame(obs, "cell-" + pd.RangeIndex(count).astype(str)),
        obsm={"spatial": places * MICRONS_APART * count**0.5},
    )


def seconds(count: int, folder: Path) -> dict:
    adata = cells(count)
    x, y = adata.obsm["spatial"].T
    table, path = adata.obs.reset_index(names="barcode").assign(x=x, y=y), folder / "table.csv"
    draw = {"save": folder / "figure.png"}
    work = {
        "table": partial(write_csv, table, path),
        "table, pandas": partial(table.to_csv, path, index=False),
        "table of 5 digits": partial(write_csv, table, path, DIGITS),
        "table of 5 digits, pandas": partial(table.to_csv, path, index=False, float_format=DIGITS),
        "pl.domains": partial(td.pl.domains, adata, **draw),
        "pl.domains, PDF": partial(td.pl.domains, adata, save=folder / "figure.pdf"),
        "pl.confidence": partial(td.pl.confidence, adata, **draw),
        "pl.each_domain": partial(td.pl.each_domain, adata, **draw),
        "pl.genes": partial(td.pl.genes, adata, adata.var_names[:N_DOMAINS], **draw),
        "pl.marker_heatmap": partial(td.pl.marker_heatmap, adata, **draw),
        "pl.violins": partial(td.pl.violins, adata, adata.var_names[:4], **draw),
    }
    return {name: timed(call) for name, call in work.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        seconds(2000, Path(scratch))  # This imports.
        sizes = [int(size) for size in sys.argv[1:]] or SIZES
        found = {f"{count:,} cells": seconds(count, Path(scratch)) for count in sizes}
    print(pd.DataFrame(found).round(2).to_string())
