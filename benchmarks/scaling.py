"""Time and memory of the command as a simulated section of cells grows."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from common import COMMAND, measure
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from tissuedomains.datasets.simulation import simulate_counts


def write_section(path: Path, n_cells: int) -> np.ndarray:
    """Six layers, in each of which half the cells are of the layer's own type."""
    rng = np.random.default_rng(0)
    places = rng.random((n_cells, 2))
    layers = (places[:, 1] * 6).astype(int)
    types = np.where(rng.random(n_cells) < 0.5, layers, rng.integers(8, size=n_cells))
    # A new generator with the same seed gives every part the same gene profiles.
    parts = np.array_split(types, -(-n_cells // 25_000))
    counts = sparse.vstack(
        [simulate_counts(one, 400, 100, np.random.default_rng(1)) for one in parts]
    )
    anndata.AnnData(counts.tocsr(), obsm={"spatial": places}).write_h5ad(path)
    return layers


if __name__ == "__main__":
    for n_cells in (5000, 50_000, 500_000):
        with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as worker:
            path = Path(name) / "cells.h5ad"
            layers = worker.submit(write_section, path, n_cells).result()
            seconds, gib = measure(
                [COMMAND, "run", path, "--domains", 6, "--labels-only", "-o", name]
            )
            ari = adjusted_rand_score(
                layers, pd.read_csv(Path(name) / "domains.csv")["domain"].fillna(0)
            )
        print(f"{n_cells:,} cells: {seconds:.1f} s, {gib:.2f} GiB, ARI {ari:.2f}")
