"""The tutorial's files: a simulated section of single cells, loosely like a pancreas."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints

WIDTH, HEIGHT, SPACING = 1200, 800, 13
ISLETS = (
    (150, 170, 70),
    (390, 330, 90),
    (170, 560, 55),
    (430, 660, 65),
    (520, 90, 50),
    (20, 360, 55),
)
TUMOUR, RADIUS, CAPSULE = (900, 420), 190, 110
MARKERS = {
    "acinar cell": ("PRSS1", "CPA1", "CTRB1", "CELA3A"),
    "beta cell": ("INS", "IAPP", "CHGA", "SCG2"),
    "alpha cell": ("GCG", "TTR", "CHGA", "SCG2"),
    "fibroblast": ("COL1A1", "DCN", "LUM", "FAP"),
    "T cell": ("CD3E", "CD8A", "TRAC", "CCL5"),
    "tumour cell": ("KRT19", "CEACAM6", "S100P", "MSLN"),
}
# The shares of those cell types in each region, and the types whose markers are its signature.
REGIONS = {
    "acini": ((85, 1, 1, 10, 3, 0), "acinar cell"),
    "islet": ((4, 62, 28, 4, 2, 0), "beta cell"),
    "stroma": ((3, 0, 0, 82, 12, 3), "fibroblast"),
    "tumour": ((0, 0, 0, 12, 3, 85), "tumour cell"),
}
HYPOXIA = ("CA9", "VEGFA")
HOUSEKEEPING = ("ACTB", "B2M", "GAPDH", "EEF1A1", "UBC", "TPT1")


def write_example(folder: str | os.PathLike[str]) -> None:
    """Write the tutorial's simulated `cells.h5ad`, `cell_types.csv` and `signatures.csv`.

    Files that are already there are left as they are.
    """
    folder, adata = Path(folder), simulated_pancreas()
    types = adata.obs.pop("cell_type").rename_axis("barcode")
    sets = pd.Series({name: MARKERS[kind] for name, (_, kind) in REGIONS.items()}, name="gene")
    writers = {
        "cells.h5ad": adata.write_h5ad,
        "cell_types.csv": types.to_csv,
        "signatures.csv": sets.explode().rename_axis("name").to_csv,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, write in writers.items():
        if not (folder / name).exists():
            write(folder / name)


def simulated_pancreas() -> AnnData:
    """Islets among acini, and a tumour with T cells at its margin and hypoxia in its core."""
    rng = np.random.default_rng(0)
    places = np.mgrid[:WIDTH:SPACING, :HEIGHT:SPACING].reshape(2, -1).T
    places = places + rng.uniform(0, SPACING, places.shape)
    regions, margin = _regions(places)
    shares = np.array([own for own, _ in REGIONS.values()], float)[regions]
    shares[:, list(MARKERS).index("T cell")] += 90 * np.exp(-np.square((margin - 25) / 20))
    types = rng.multinomial(1, shares / shares.sum(axis=1, keepdims=True)).argmax(axis=1)
    genes = pd.Index([*sum(MARKERS.values(), ()), *HYPOXIA, *HOUSEKEEPING]).unique()
    rates = 0.1 + 4 * np.array([genes.isin(own) for own in MARKERS.values()])[types]
    rates += 3 * genes.isin(HOUSEKEEPING) + np.outer(margin.clip(max=0) / -90, genes.isin(HYPOXIA))
    counts = rng.poisson(rates * rng.lognormal(0, 0.3, (len(places), 1)))
    columns = {
        keys.TRUE_DOMAIN: pd.Categorical.from_codes(regions, list(REGIONS)),
        "cell_type": pd.Categorical.from_codes(types, list(MARKERS)),
    }
    return AnnData(
        sparse.csr_matrix(counts, dtype=np.float32),
        pd.DataFrame(columns).rename("cell-{}".format),
        pd.DataFrame(index=genes),
        uns={keys.SIMULATED: True, keys.IN_MICRONS: True},
        obsm={keys.SPATIAL: places},
    )


def _regions(places: Floats) -> tuple[Ints, Floats]:
    """Each cell's region, and its signed distance to the tumour's margin."""
    x, y = (places - TUMOUR).T
    margin = np.hypot(x, y) - RADIUS * (1 + 0.12 * np.sin(3 * np.arctan2(y, x)))
    in_islet = np.any([np.hypot(*(places - (a, b)).T) < radius for a, b, radius in ISLETS], axis=0)
    return np.select([margin < 0, margin < CAPSULE, in_islet], [3, 2, 1]), margin
