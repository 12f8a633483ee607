"""Joint fits and predictions on real sections, and the time of a simulated cohort.

python cohorts.py DATA [accuracy] [speed]
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import simulated
from common import COMMAND, PEER, measure, reference, sections
from scaling import elsewhere
from sklearn.metrics import adjusted_rand_score

import tissuedomains as td

COHORTS = [["dlpfc"], ["dlpfc", "dlpfc_panel"], ["merfish"], ["starmap"], ["baristaseq"]]
SEEDS = 5
SIZES = (6, 12, 24, 48)


def pooled_ari(found: list, key: str = "domain") -> float:
    spots = pd.concat([one.obs for one in found]).dropna(subset="truth")
    return adjusted_rand_score(spots["truth"], spots[key].astype(str))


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
        options = {"seed": seed, "cache": False, "threads": 1}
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
    for number in range(max(SIZES)):
        adata = simulated.with_batch_effect(real[number % len(real)], number)
        simulated.write_space_ranger(adata, folder / f"{number:02}", "tissue_positions_list.csv")
        truths.append(adata.obs["layer"].astype(str).to_numpy())
    return truths


def speed(data: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, labels = Path(name) / "cohort", Path(name) / "domains.csv"
        truths, inputs = elsewhere(write_cohort, data, folder), sorted(folder.iterdir())
        runs = {}
        for size in SIZES:
            options = ["--labels-only", "--overwrite", "--cache", Path(name) / f"cache-{size}"]
            runs["ours", size] = [
                COMMAND,
                "run",
                *inputs[:size],
                "--domains",
                7,
                "-o",
                name,
                *options,
            ]
        runs["NichePCA", max(SIZES)] = [*PEER, "harmony", folder, 7, "spots", 0, labels]
        for (method, size), command in runs.items():
            seconds, gib = measure(command)
            found = pd.read_csv(labels)["domain"].fillna(0)
            ari = adjusted_rand_score(np.concatenate(truths[:size]), found)
            print(f"{method}, {size}: {seconds:.1f} s, {gib:.2f} GiB, ARI {ari:.2f}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[2:] or ("accuracy", "speed"):
        {"accuracy": accuracy, "speed": speed}[part](Path(sys.argv[1]))
