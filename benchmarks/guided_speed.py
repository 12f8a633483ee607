"""The time of one guided update against size, on copies of a simulated result laid side by side.

python guided_speed.py [SPOTS...]
"""

import sys
import time

import numpy as np
import pandas as pd
from anndata import AnnData
from common import save

import tissuedomains as td
from tissuedomains.api.refiner import Refiner

SIZES, STROKES, REPEATS = (4000, 140_000, 1_000_000), 25, 2


def tiled(tile: AnnData, size: int) -> AnnData:
    copies, rows = np.divmod(np.arange(size), tile.n_obs)
    obs = tile.obs.iloc[rows].set_axis(np.arange(size).astype(str))
    adata = AnnData(obs=obs, obsm={name: one[rows] for name, one in tile.obsm.items()})
    side = int(np.sqrt(copies[-1])) + 1
    shifts = np.column_stack(np.divmod(copies, side)) * np.ptp(tile.obsm["spatial"], axis=0)
    adata.obsm["spatial"], adata.uns["domain"] = adata.obsm["spatial"] + shifts, tile.uns["domain"]
    return adata


def timed(work) -> tuple[float, object]:
    start = time.perf_counter()
    found = work()
    return time.perf_counter() - start, found


def assess(adata: AnnData):
    preparing, refiner = timed(lambda: Refiner(adata))
    truth, places = adata.obs["true_domain"], adata.obsm["spatial"]
    centres = places[np.random.default_rng(0).choice(adata.n_obs, STROKES)]
    gaps = np.min([np.abs(places - one).sum(axis=1) for one in centres], axis=0)

    def update(marks):
        found = refiner.update(marks)
        return found, found.labels, found.names, found.confidence

    for count in (3 * STROKES, adata.n_obs // 20, adata.n_obs // 2):
        marks = truth.where(gaps <= np.partition(gaps, count)[count])
        trials = [timed(lambda marks=marks: update(marks)) for _ in range(REPEATS)]
        found = trials[0][1][0]
        yield {
            "spots": adata.n_obs,
            "marks": marks.count(),
            "preparing": preparing,
            "update": min(seconds for seconds, _ in trials),
            "suggestions": timed(lambda found=found: found.suggestions)[0],
            "left-out accuracy": timed(lambda found=found: found.accuracy)[0],
        }


if __name__ == "__main__":
    tile = td.find_domains(td.simulate(side=66), 8, copy=True)
    sizes = map(int, sys.argv[1:] or SIZES)
    table = pd.DataFrame(row for size in sizes for row in assess(tiled(tile, size)))
    save(table, "guided_speed")
    print(table.round(3).to_string(index=False))
