"""Seconds for each command and Python call, on the real cortex and on simulated cells."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import timed
from common import COMMAND, measure
from scaling import N_DOMAINS, elsewhere, write_cells

import tissuedomains as td

SIZES = (140_000, 1_400_000)


def commands(source: Path, folder: Path) -> dict:
    out, labels, marks = folder / "run", folder / "recut", folder / "marks.csv"
    lines = {
        "run --help": ["run", "--help"],
        "run": ["run", source, "--domains", N_DOMAINS, "-o", out],
        "run --labels-only, auto": ["run", source, "--labels-only", "-o", folder / "auto"],
        "predict --labels-only": ["predict", out, source, "--labels-only", "-o", folder / "new"],
        "recut --labels-only": ["recut", out, "--domains", 4, "--labels-only", "-o", labels],
        "refine --labels-only": [
            "refine",
            out,
            "--marks",
            marks,
            "--labels-only",
            "-o",
            folder / "guided",
        ],
        "compare": ["compare", out, labels],
    }
    return {name: measure([COMMAND, *words])[0] for name, words in lines.items()}


def calls(source: Path, folder: Path) -> dict:
    adata, model = td.read(source), folder / "model"
    # The marks name 60 spots by their quadrant.
    rows, places = np.random.default_rng(0).choice(adata.n_obs, 60, False), adata.obsm["spatial"]
    quadrants = (places[rows] > np.median(places, axis=0)) @ [1, 2]
    marks = pd.Series(quadrants, adata.obs_names[rows]).map("region {}".format)
    marks.rename_axis("barcode").rename("domain").to_csv(folder / "marks.csv")
    work = {
        "read": lambda: td.read(source),
        "find_domains": lambda: td.find_domains(adata, N_DOMAINS, save_model=model),
        "predict": lambda: td.predict(model, adata, key_added="new"),
        "recut": lambda: td.recut(adata, N_DOMAINS + 2, key_added="finer"),
        "rename": lambda: td.rename(adata, {1: "first"}),
        "find_markers": lambda: td.find_markers(adata),
        "pseudobulk": lambda: td.pseudobulk(adata),
        "measure_domains": lambda: td.measure_domains(adata),
        "refine": lambda: td.refine(adata, marks, key_added="guided"),
        "write_results": lambda: td.write_results(adata, folder / "python"),
        "pl.domains": lambda: td.pl.domains(adata, save=folder / "domains.png"),
    }
    return {f"td.{name}": timed(call) for name, call in work.items()}


if __name__ == "__main__":
    data, table = Path(sys.argv[1]), {}
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"cortex": data / "dlpfc/151673"}
        for count in SIZES:
            sources[f"{count:,}"] = Path(scratch, f"{count}.h5ad")
            elsewhere(write_cells, data, count, sources[f"{count:,}"])
        for name, source in sources.items():
            (folder := Path(scratch, name)).mkdir()
            table[name] = elsewhere(calls, source, folder) | commands(source, folder)
    print(np.round(pd.DataFrame(table), 2).to_string())
