"""What each stage of the default adds, and how a choice among these variants would generalise.

python ablation.py DATA [SEEDS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from common import by_dataset, reference, save, sections
from robustness import ari, fit

import tissuedomains as td
from tissuedomains.core import constants

# Settings in lower case, and constants in upper case.
VARIANTS = {
    "default": {},
    "no contrast": {"contrast_weight": 0},
    "three steps for all": {"smoothing": 3},
    "no merging": {"KEPT_SHARE": 1.0},
    "votes alone": {"DISTINCT_GAP": 1e-9},
    "leaves stay": {"SURE_LIKENESS": 2.0},
}
ONE_TISSUE = {"dlpfc_panel": "dlpfc", "her2st": "breast", "her2st_serial": "breast"}
ONE_TISSUE |= dict.fromkeys(["starmap", "baristaseq", "osmfish"], "dlpfc")


def assess(row: dict, n_seeds: int) -> dict:
    section = pd.Series(row)
    adata, truth = td.read(section.input), reference(section)
    scores = {"dataset": section.dataset, "section": section.section}
    for name, change in VARIANTS.items():
        settings = {key: value for key, value in change.items() if key.islower()}
        with mock.patch.dict(vars(constants), change):
            runs = [fit(adata, section.n_domains, seed, **settings) for seed in range(n_seeds)]
        scores[name] = np.mean([ari(run, truth) for run in runs])
    return scores


if __name__ == "__main__":
    rows, n_seeds = (
        sections(Path(sys.argv[1])).dropna(subset="annotation").to_dict("records"),
        int([*sys.argv, 2][2]),
    )
    with ProcessPoolExecutor() as pool:
        results = pd.DataFrame(pool.map(assess, rows, [n_seeds] * len(rows)))
    save(results, "ablation")
    table = by_dataset(results)
    print(table.T.round(3).to_string())
    table = table.drop("mean")
    tissues = table.index.map(lambda name: ONE_TISSUE.get(name, name))
    chosen = {tissue: table[tissues != tissue].mean().idxmax() for tissue in tissues}
    left_out = [
        table.loc[name, chosen[one]] for name, one in zip(table.index, tissues, strict=True)
    ]
    print(f"Chosen with each tissue left out: {chosen}. Mean ARI {np.mean(left_out):.3f}.")
