"""Time and memory against size, on sections simulated from the real cortex.

python scaling.py DATA [cells] [peer] [hd] [sampling] [niches] [huge]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import simulated
from common import COMMAND, PEER, RESULTS, measure, save
from matplotlib.figure import Figure
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score

import tissuedomains as td
from tissuedomains.clustering import partition
from tissuedomains.cohort import survey
from tissuedomains.core import constants
from tissuedomains.methods import strands

N_DOMAINS, MEDIAN_COUNTS, PANEL = 8, 31, 400
SIZES = (10_000, 100_000, 1_000_000)
READ = "import scanpy, sys, time; t = time.time(); scanpy.read_10x_h5(sys.argv[1])"
READ += "; print(time.time() - t, file=open(sys.argv[2], 'w'))"


def cells(data: Path, count: int):
    real = simulated.panel(simulated.cortex(data), PANEL)
    return simulated.section(real, count, MEDIAN_COUNTS, PANEL)


def write_cells(data: Path, count: int, path: Path) -> pd.Categorical:
    adata = cells(data, count)
    truth = adata.obs.pop("truth").array
    adata.write_h5ad(path)
    return truth


def write_hd(data: Path, folder: Path) -> pd.Categorical:
    adata = simulated.section(simulated.cortex(data), 500_000, 157, 18_000, on_grid=True)
    simulated.write_space_ranger(adata, folder, "tissue_positions.parquet")
    return adata.obs["truth"].array


def elsewhere(work, *arguments):
    """A child's peak memory counts its parent's, so this process stays small."""
    with ProcessPoolExecutor(1) as worker:
        return worker.submit(work, *arguments).result()


def accuracy(found: np.ndarray, truth: pd.Categorical) -> dict:
    is_rare = truth == simulated.RARE
    shares_it = found == np.bincount(found[is_rare]).argmax()
    dice = 2 * (shares_it & is_rare).sum() / (shares_it.sum() + is_rare.sum())
    return {"ari": adjusted_rand_score(truth.codes, found), "rare dice": dice}


def timed(method: str, command: list, labels: Path, truth: pd.Categorical) -> dict:
    runs = [
        measure(command)
        for _ in range(3 if len(truth) <= 1_000_000 and method != "NichePCA" else 1)
    ]
    seconds, gib = np.median(runs, axis=0)
    found = pd.read_csv(labels, usecols=["domain"])["domain"].fillna(99).to_numpy(int)
    row = {"method": method, "cells": len(truth), "seconds": seconds, "gib": gib}
    print(row := row | accuracy(found, truth), flush=True)
    return row


def ours(source: Path, folder: Path, truth: pd.Categorical) -> dict:
    options = ["--domains", N_DOMAINS, "--labels-only", "--overwrite"]
    command = [COMMAND, "run", source, "-o", folder / "out", *options]
    return timed("tissuedomains", command, folder / "out/domains.csv", truth)


def grow(data: Path, sizes: tuple, name: str, *, peer: bool = False) -> None:
    rows = []
    for count in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            source, labels = Path(scratch) / "cells.h5ad", Path(scratch) / "peer.csv"
            truth = elsewhere(write_cells, data, count, source)
            rows.append(ours(source, Path(scratch), truth))
            if peer:
                command = [*PEER, "nichepca", source, N_DOMAINS, "cells", 0, labels]
                rows.append(timed("NichePCA", command, labels, truth))
    save(pd.DataFrame(rows), f"scaling-{name}")


def hd(data: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        truth = elsewhere(write_hd, data, folder / "hd")
        ours(folder / "hd", folder, truth)
        matrix = folder / "hd/filtered_feature_bc_matrix.h5"
        measure([sys.executable, "-c", READ, matrix, folder / "seconds"])
        print("Seconds for scanpy to read the matrix:", (folder / "seconds").read_text())


def sampling(data: Path) -> None:
    """The default beside a fit in which every sample is the whole section."""
    adata = cells(data, 140_000)
    limits = [(survey, "EXCERPT_SPOTS"), (strands, "WINDOW_SPOTS"), (partition, "FIT_SAMPLE")]
    for name, lifted in (("samples", []), ("whole", [*limits, (constants, "MIXTURE_SPOTS")])):
        with ExitStack() as stack:
            for module, limit in lifted:
                stack.enter_context(mock.patch.object(module, limit, adata.n_obs))
            td.find_domains(adata, N_DOMAINS)
        print(
            name, accuracy(adata.obs["domain"].cat.codes.to_numpy() + 1, adata.obs["truth"].array)
        )


def niches(data: Path) -> None:
    """Mixed cell types, spill and islands."""
    real = simulated.panel(simulated.cortex(data), PANEL)
    for seed, count in enumerate((20_000, 60_000, 140_000)):
        adata = simulated.mixed_cells(real, count, MEDIAN_COUNTS, seed)
        td.find_domains(adata, N_DOMAINS)
        found, places = adata.obs["domain"].cat.codes.to_numpy() + 1, adata.obsm["spatial"]
        together = np.mean(found[KDTree(places).query(places, range(2, 8))[1]] == found[:, None])
        truth = adata.obs["truth"].array.rename_categories({simulated.ISLAND: simulated.RARE})
        print(count, accuracy(found, truth) | {"neighbours together": together})


def draw() -> None:
    table = pd.concat(map(pd.read_csv, RESULTS.glob("scaling-*.csv"))).sort_values("cells")
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for ax, column in zip(figure.subplots(1, 2), ("seconds", "gib"), strict=True):
        for method, rows in table.groupby("method"):
            medians = rows.groupby("cells")[column].median()
            ax.loglog(medians.index, medians, "o-", label=method)
        ax.set(xlabel="Simulated cells", ylabel="Peak GiB" if column == "gib" else "Seconds")
        ax.grid(alpha=0.3)
    ax.legend()
    figure.savefig(RESULTS / "scaling.png", dpi=100)


if __name__ == "__main__":
    data = Path(sys.argv[1])
    parts = {
        "cells": lambda: grow(data, SIZES, "cells"),
        "peer": lambda: grow(data, (30_000, 140_000), "peer", peer=True),
        "hd": lambda: hd(data),
        "huge": lambda: grow(data, (10_000_000,), "huge"),
        "niches": lambda: elsewhere(niches, data),
        "sampling": lambda: elsewhere(sampling, data),
    }
    for part in sys.argv[2:] or parts:
        parts[part]()
    if any(RESULTS.glob("scaling-*.csv")):
        draw()
