"""Accuracy over five seeds, and what seeds, lost counts, row order, axes and `auto` do to it."""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from common import by_dataset, reference, save, sections
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import tissuedomains as td


def fit(adata, count, seed=0, **settings) -> pd.DataFrame:
    count = count if count == "auto" else int(count)
    td.find_domains(adata, count, seed=seed, **{"use_image": False} | settings)
    return adata.obs[["domain", "domain_confidence"]].assign(domain=lambda t: t["domain"].cat.codes)


def ari(found: pd.DataFrame, other: pd.Series) -> float:
    return adjusted_rand_score(other, found["domain"][other.index])


def thinned(adata, rng, kept=0.8):
    """Keep each molecule with a chance, which may differ by spot."""
    copy = adata.copy()
    copy.X = sparse.csr_matrix(copy.X)
    chances = np.repeat(np.broadcast_to(kept, copy.n_obs), np.diff(copy.X.indptr))
    copy.X.data = rng.binomial(np.rint(copy.X.data).astype(int), chances).astype(np.float32)
    return copy


def moved(adata, rng):
    copy = adata[rng.permutation(adata.n_obs)].copy()
    turn = np.array([[np.cos(1), np.sin(1)], [np.sin(1), -np.cos(1)]])
    copy.obsm["spatial"] = 3.7 * copy.obsm["spatial"] @ turn
    return copy


def confidence_auroc(found: pd.DataFrame, truth: pd.Series) -> float:
    """A spot is right if its domain is the one matched, one to one, with its reference label."""
    found = found.loc[truth.index].dropna()
    table = pd.crosstab(found["domain"], truth)
    rows, columns = linear_sum_assignment(table, maximize=True)
    matched = found["domain"].map(dict(zip(table.index[rows], table.columns[columns], strict=True)))
    return roc_auc_score(matched == truth[found.index], found["domain_confidence"])


def assess(row: dict) -> dict:
    section, rng = pd.Series(row), np.random.default_rng(0)
    adata, truth, count = td.read(section.input), reference(section), section.n_domains
    runs = [fit(adata, count, seed) for seed in range(5)]
    first, automatic = runs[0]["domain"], [fit(adata, "auto")]
    return {
        "dataset": section.dataset,
        "section": section.section,
        "ari": np.mean([ari(run, truth) for run in runs]),
        "seeds": np.mean([ari(a, b["domain"]) for a, b in combinations(runs, 2)]),
        "same number": np.mean([(run["domain"] == first).mean() for run in runs[1:]]),
        "thinned": ari(fit(thinned(adata, rng), count), first),
        "moved": ari(fit(moved(adata, rng), count), first),
        "auto ari": np.mean([ari(run, truth) for run in automatic]),
        "auto count": np.mean([run["domain"].max() + 1 for run in automatic]),
        "auroc": np.mean([confidence_auroc(run, truth) for run in runs]),
    }


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        results = pd.DataFrame(
            pool.map(
                assess, sections(Path(sys.argv[1])).dropna(subset="annotation").to_dict("records")
            )
        )
    save(results, "robustness")
    print(by_dataset(results).round(3).to_string())
