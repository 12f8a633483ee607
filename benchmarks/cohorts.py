"""Joint fits and predictions on real sections. `speed.py` times the simulated cohort."""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import simulated
from common import reference, sections
from sklearn.metrics import adjusted_rand_score

import tissuedomains as td
from tissuedomains.core.progress import Progress

COHORTS = [["dlpfc"], ["dlpfc", "dlpfc_panel"], ["merfish"], ["starmap"], ["baristaseq"]]
SEEDS = 1
N_SECTIONS = 48


def pooled_ari(found: list, key: str = "domain") -> float:
    spots = pd.concat([one.obs for one in found]).dropna(subset="truth")
    return adjusted_rand_score(spots["truth"], spots[key].astype(object).fillna("new"))


def timed(work, *arguments, **options) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def assess(data: Path, datasets: list) -> dict:
    listed, cohort, rows = sections(data).query("dataset in @datasets"), [], []
    for section in listed.itertuples():
        cohort.append(td.read(section.input))
        cohort[-1].obs["truth"] = reference(section)
    count = int(listed["n_domains"].max())
    for seed in range(SEEDS):
        options = {"seed": seed, "cache": False, "threads": 1, "progress": Progress()}
        td.find_domains(cohort, count, key_added="plain", batch="none", **options)
        td.find_domains(cohort, count, **options)
        rows.append({"joint": pooled_ari(cohort), "uncorrected": pooled_ari(cohort, "plain")})
        for left_out in cohort if len(datasets) == 1 else ():
            with tempfile.TemporaryDirectory() as folder:
                rest, model = [one for one in cohort if one is not left_out], Path(folder, "model")
                td.find_domains(rest, count, save_model=model, key_added="rest", **options)
                seconds = timed(td.predict, model, left_out, key_added="new", **options)
            alone = timed(td.find_domains, left_out, count, key_added="alone", **options)
            row = {"in the fit": pooled_ari([left_out]), "predicted": pooled_ari([left_out], "new")}
            marked = left_out.obs["new"].isna().mean() - left_out.obs["domain"].isna().mean()
            rows.append(row | {"marked new": marked, "times as fast": alone / seconds})
    return {"cohort": " + ".join(datasets), **pd.DataFrame(rows).mean()}


def accuracy(data: Path) -> None:
    with ProcessPoolExecutor() as pool:
        rows = pool.map(assess, [data] * len(COHORTS), COHORTS)
        print(pd.DataFrame(rows).round(3).to_string(index=False))


def write_cohort(data: Path, folder: Path) -> list:
    real, truths = [simulated.cortex(data, name) for name in ("151673", "151675", "151676")], []
    for number in range(N_SECTIONS):
        adata = simulated.with_batch_effect(real[number % len(real)], number)
        simulated.write_space_ranger(adata, folder / f"{number:02}", "tissue_positions_list.csv")
        truths.append(adata.obs["layer"].astype(str).to_numpy())
    return truths


if __name__ == "__main__":
    accuracy(Path(sys.argv[1]))
