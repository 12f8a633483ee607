"""The tutorial runs, makes its pictures, and finds what it says it does."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from builders import command
from matplotlib import pyplot, rc_context

import tissuedomains as td

TEXT = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", TEXT, re.DOTALL))


@pytest.mark.filterwarnings("ignore:::squidpy", "ignore:Cannot cache compiled")
def test_the_python(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with rc_context():
        exec(blocks("python"), names := {})
    pyplot.close("all")
    pictures = {path.name for path in tmp_path.glob("*.png")}
    assert pictures == set(re.findall(r"pictures/([\w.]+)", TEXT))
    obs, peaks = names["adata"].obs, names["margin"].peaks.set_index("feature")["peak"]
    assert (obs["domain"].astype(str) == obs["true_domain"].astype(str)).mean() > 0.9
    assert len(names["islets"]) == 5
    assert peaks["CA9"] < -100 < 0 < peaks["T cell"] < 50
    found = names["result"].uns
    assert (np.diag(found["domain_nhood_enrichment"]["zscore"]) > 10).all()
    assert found["moranI"]["I"]["KRT19"] > 0.3 > found["moranI"]["I"]["ACTB"]


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    td.write_example("pancreas")
    for line in blocks("sh").splitlines():
        assert command(*shlex.split(line)[1:]).exit_code == 0
    peaks = pd.read_csv(next(Path("named").rglob("gradient_peaks.csv")), index_col="feature")
    assert 0 < peaks["peak"]["T cell"] < 50
