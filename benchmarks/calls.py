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

N_CELLS = 300_000


def commands(source: Path, folder: Path) -> dict:
    (names := folder / "names.csv").write_text("domain,name\n1,first\n")
    out, labels = folder / "run", folder / "recut"
    lines = {
        "run --help": ["run", "--help"],
        "run": ["run", source, "--domains", N_DOMAINS, "-o", out],
        "run --labels-only, auto": ["run", source, "--labels-only", "-o", folder / "auto"],
        "predict --labels-only": ["predict", out, source, "--labels-only", "-o", folder / "new"],
        "recut --labels-only": ["recut", out, "--domains", 4, "--labels-only", "-o", labels],
        "rename": ["rename", out, names, "-o", folder / "named"],
        "compare": ["compare", out, labels],
    }
    return {name: measure([COMMAND, *words])[0] for name, words in lines.items()}


def calls(source: Path, folder: Path) -> dict:
    adata, model = td.read(source), folder / "model"
    work = {
        "read": lambda: td.read(source),
        "find_domains": lambda: td.find_domains(adata, N_DOMAINS, save_model=model),
        "predict": lambda: td.predict(model, adata, key_added="new"),
        "recut": lambda: td.recut(adata, N_DOMAINS + 2, key_added="finer"),
        "rename": lambda: td.rename(adata, {1: "first"}),
        "find_markers": lambda: td.find_markers(adata),
        "pseudobulk": lambda: td.pseudobulk(adata),
        "measure_domains": lambda: td.measure_domains(adata),
        "pl.domains": lambda: td.pl.domains(adata, save=folder / "domains.png"),
    }
    return {f"td.{name}": timed(call) for name, call in work.items()}


if __name__ == "__main__":
    data, table = Path(sys.argv[1]), {}
    with tempfile.TemporaryDirectory() as scratch:
        elsewhere(write_cells, data, N_CELLS, cells := Path(scratch, "cells.h5ad"))
        for name, source in {"cortex": data / "dlpfc/151673", "cells": cells}.items():
            (folder := Path(scratch, name)).mkdir()
            table[name] = commands(source, folder) | elsewhere(calls, source, folder)
    print(np.round(pd.DataFrame(table), 2).to_string())
