"""Accuracy on real sections that were made worse."""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from common import by_dataset, reference, save, sections
from robustness import ari, fit, thinned

import tissuedomains as td

SEEDS = 1
LARGEST_PANEL = 300


def few_counts(adata, rng):
    return thinned(adata, rng, 0.2)


def depth_gradient(adata, rng):
    """From all of the counts at one edge to 15% at the other, in a random direction."""
    along = adata.obsm["spatial"][:, :2] @ rng.normal(size=2)
    return thinned(adata, rng, 0.15 ** ((along - along.min()) / np.ptp(along)))


def small_panel(adata, rng):
    """At most half of the features, drawn in proportion to their counts."""
    totals = np.ravel(adata.X.sum(axis=0)).astype(float)
    size = min(LARGEST_PANEL, adata.n_vars // 2)
    chosen = rng.choice(adata.n_vars, size, replace=False, p=totals / totals.sum())
    return adata[:, np.sort(chosen)].copy()


def assess(row: dict) -> list[dict]:
    section, rows = pd.Series(row), []
    adata, truth = td.read(section.input), reference(section)
    for worsen, seed in product((few_counts, depth_gradient, small_panel), range(SEEDS)):
        worse = worsen(adata, np.random.default_rng(seed))
        scores = {worsen.__name__: ari(fit(worse, section.n_domains, seed), truth)}
        rows.append({"dataset": section.dataset, "section": section.section} | scores)
    return rows


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        parts = pool.map(
            assess, sections(Path(sys.argv[1])).dropna(subset="annotation").to_dict("records")
        )
        results = pd.DataFrame([row for part in parts for row in part])
    save(results, "poor-data")
    print(by_dataset(results).T.round(3).to_string())
