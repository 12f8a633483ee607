"""Accuracy, time and peak memory of whole processes, beside NichePCA and BANKSY."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from common import COMMAND, PEER, compile_peers, measure, reference, save, sections
from sklearn.metrics import adjusted_rand_score

OURS = {"no-image": ["--no-image"], "image": [], "paper": ["--preset", "paper"]}
PEERS = ("nichepca", "banksy")
SINGLE_CELLS = ("merfish", "starmap", "baristaseq", "osmfish", "ovary", "spleen_cells")


def command(method: str, section, seed: int, folder: Path) -> list:
    if method in PEERS:
        unit = "cells" if section.dataset in SINGLE_CELLS else "spots"
        return [*PEER, method, section.input, section.n_domains, unit, seed, folder / "domains.csv"]
    options = ["--domains", section.n_domains, "--seed", seed, "--labels-only", *OURS[method]]
    if section.image and method != "no-image":
        options += ["--image", section.image, "--microns-per-pixel", section.microns_per_pixel]
    return [COMMAND, "run", section.input, "-o", folder, *options]


def run(method: str, section, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        seconds, gib = measure(command(method, section, seed, Path(folder)))
        found = pd.read_csv(Path(folder) / "domains.csv", dtype=str).set_index("barcode")
    truth = reference(section)
    ari = adjusted_rand_score(truth, found["domain"].reindex(truth.index).fillna("none"))
    about = {"dataset": section.dataset, "section": section.section, "method": method}
    return about | {"seed": seed, "ari": ari, "seconds": seconds, "gib": gib}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds benchmark.csv")
    parser.add_argument("--methods", nargs="+", default=["no-image", "image", *PEERS])
    parser.add_argument("--datasets", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sections", type=int, default=99, help="the most of each data set")
    asked = parser.parse_args()
    table = sections(asked.data).dropna(subset="annotation").astype({"n_domains": int})
    table = table[table["dataset"].isin(asked.datasets or table["dataset"])]
    table = table.groupby("dataset").head(asked.sections)
    compile_peers()
    for method in asked.methods:
        run(method, next(table.itertuples()), 0)  # Warms the disk cache and any compiled code.
    rows = []
    for section in table.itertuples():
        for seed in range(asked.seeds):
            for method in asked.methods:
                if method != "image" or section.has_image:
                    rows.append(run(method, section, seed))
                    print(*rows[-1].values(), flush=True)
    runs = pd.DataFrame(rows)
    save(runs, "side-by-side-" + "-".join(asked.methods))
    summary = runs.groupby(["dataset", "section", "method"], sort=False).agg(
        ari=("ari", "mean"),
        spread=("ari", "std"),
        seconds=("seconds", "median"),
        gib=("gib", "max"),
    )
    print(summary.round(3).to_string())
    print(summary.groupby(["dataset", "method"], sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
