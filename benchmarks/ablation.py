"""What each stage of the default adds, and how a choice among these variants would generalise."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import by_dataset, reference, save, sections
from robustness import ari, fit

import tissuedomains as td
from tissuedomains.clustering import consensus, partition
from tissuedomains.clustering.merging import Criterion
from tissuedomains.embedding import contrast

SEEDS = 2
SPATIAL_GENES = {"gene_selection": "spatial", "n_genes": 3000}
VARIANTS = {
    "default": {},
    "no contrast": {"contrast_weight": 0},
    "no smoothed axes": (contrast, {"SMOOTHED_AXES": 0}),
    "spatial genes": SPATIAL_GENES,
    "spatial genes, no contrast": SPATIAL_GENES | {"contrast_weight": 0},
    "fixed smoothing": {"smoothing": 3},
    "no merging": (partition, {"CLUSTERS_PER_DOMAIN": (1, 1, 1, 1)}),
    "no balance": (partition, {"WITHIN_A_COUNT": Criterion(coherence=2.0, balance=0.0)}),
    "equal say": (consensus, {"KEPT_SHARE": 1.0, "RANK_POWER": 0}),
    "one mixture": {"clustering": "mixture", "n_starts": 5},
}


def assess(row: dict) -> dict:
    section = pd.Series(row)
    adata, truth = td.read(section.input), reference(section)

    def mean_ari(settings: dict) -> float:
        runs = (fit(adata, section.n_domains, seed, **settings) for seed in range(SEEDS))
        return np.mean([ari(run, truth) for run in runs])

    scores = {"dataset": section.dataset, "section": section.section}
    for name, change in VARIANTS.items():
        if isinstance(change, dict):
            scores[name] = mean_ari(change)
        else:
            with mock.patch.multiple(change[0], **change[1]):
                scores[name] = mean_ari({})
    return scores


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        results = pd.DataFrame(pool.map(assess, sections(Path(sys.argv[1])).to_dict("records")))
    save(results, "ablation")
    table = by_dataset(results)
    print(table.T.round(3).to_string())
    table = table.drop("mean")
    chosen = {name: table.drop(name).mean().idxmax() for name in table.index}
    left_out = [table.loc[name, variant] for name, variant in chosen.items()]
    print(f"Chosen with each data set left out: {chosen}. Mean ARI {np.mean(left_out):.3f}.")
