"""Composition, structures, signatures and gradients: the ovary's follicles, and their speed."""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import tissuedomains as td

SIZES, N_GENES, GENES_A_CELL = (140_000, 1_400_000), 375, 25


def follicles(data: Path) -> pd.DataFrame:
    """A follicle is found if one structure overlaps it by over half of their union."""
    adata = td.read(data / "ovary/8h/counts.h5ad")
    for name, file in (("annotation", "annotation.csv"), ("follicle", "follicles.csv")):
        adata.obs[name] = pd.read_csv(data / "ovary/8h" / file, index_col=0)[name]
    td.find_domains(adata, adata.obs["annotation"].nunique())
    rows = []
    for key in ("annotation", "domain"):
        for split in (False, True):
            table = td.find_structures(adata, key, split=split).set_index("structure")
            shared = pd.crosstab(adata.obs["follicle"], adata.obs[f"{key}_structure"])
            sizes = np.add.outer(list(shared.sum(axis=1)), list(table["spots"][shared.columns]))
            found = (shared / (sizes - shared)).max(axis=1) > 0.5
            rows.append((key, split, (table["spots"] >= 30).sum(), found.sum(), len(found)))
    return pd.DataFrame(rows, columns=["labels", "split", "of 30+ beads", "found", "follicles"])


def simulated_cells(count: int) -> AnnData:
    """In no order: seven wavy layers, dotted with islets."""
    rng, side = np.random.default_rng(0), 12 * np.sqrt(count)
    places = rng.uniform(0, side, (count, 2))
    x, y = places.T / side
    labels = (7 * (y + 0.03 * np.sin(9 * x)).clip(0, 0.999)).astype(int)
    labels[np.hypot(*(places % 400 - 200).T) < 60] = 7
    stride = N_GENES // GENES_A_CELL
    genes = rng.integers(0, stride, (count, GENES_A_CELL)) + np.arange(0, N_GENES, stride)
    counts = 1 + rng.poisson(0.3, genes.size).astype(np.float32)
    matrix = (counts, genes.ravel(), np.arange(count + 1) * GENES_A_CELL)
    adata = AnnData(sparse.csr_matrix(matrix, (count, N_GENES)), obsm={"spatial": places})
    adata.obs["domain"] = pd.Categorical(labels + 1)
    adata.obs["cell_type"] = pd.Categorical(rng.integers(0, 20, count))
    return adata


def seconds(adata: AnnData) -> dict[str, float]:
    sets = {f"set {start}": adata.var_names[start : start + 15] for start in range(0, 300, 15)}
    calls = {
        "markers": td.find_markers,
        "shapes": td.measure_domains,
        "composition": partial(td.composition, cell_types="cell_type"),
        "structures": td.find_structures,
        "structures, split": partial(td.find_structures, split=True),
        "signatures": partial(td.score_signatures, signatures=sets),
        "border": partial(td.find_gradients, border=8, cell_types="cell_type"),
        "layers": partial(td.find_gradients, layers=range(1, 8)),
    }
    found = {}
    for name, call in calls.items():
        start = time.perf_counter()
        call(adata)
        found[name] = time.perf_counter() - start
    return found


if __name__ == "__main__":
    print(follicles(Path(sys.argv[1])).to_string(index=False))
    seconds(simulated_cells(2000))  # Imports.
    print(pd.DataFrame({count: seconds(simulated_cells(count)) for count in SIZES}).round(2))
