"""Promises of the project as a whole: its layers, stored results, tutorial and installs."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import anndata
import pandas as pd
import pytest
from builders import ari, command

import tissuedomains

LAYERS = [
    "core", "spatial", "images", "embedding", "clustering", "analysis", "readers", "datasets",
    "modalities", "cohort", "methods", "api", "plotting", "outputs", "viewer", "cli",
]  # fmt: skip
ROOT = Path(__file__).parents[1]
STORED = Path(__file__).parent / "stored"


def test_imports_point_only_up_the_layers():
    root, upward = Path(tissuedomains.__file__).parent, []
    for path in root.glob("*/*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            package, *rest = (getattr(node, "module", None) or "").split(".")
            if package == "tissuedomains" and rest:
                upward.append(LAYERS.index(rest[0]) <= LAYERS.index(path.parent.name))
                assert upward[-1], f"{path} imports {node.module}"
    assert upward


def test_a_result_of_format_1_opens_and_can_be_recut(tmp_path):
    """The file is a small simulated section, as `tissuedomains run` wrote it."""
    stored = anndata.read_h5ad(STORED / "format-1.h5ad")
    assert (
        command(
            "recut", STORED / "format-1.h5ad", "--domains", 5, "-o", tmp_path, "--figures", "png"
        ).exit_code
        == 0
    )
    finer = pd.read_csv(tmp_path / "domains.csv", index_col="barcode")["domain"]
    assert finer.nunique() == 5
    assert stored.obs["domain"].groupby(finer).nunique().max() == 1


def test_a_model_of_format_1_labels_its_section_as_it_did():
    """The section is simulated, and holds the labels that the model gave it."""
    adata = anndata.read_h5ad(STORED / "model-1.h5ad")
    tissuedomains.predict(STORED / "model-1.safetensors", adata, key_added="again")
    assert adata.obs["again"].tolist() == adata.obs["domain"].tolist()


def test_the_tutorial_runs_and_makes_its_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"), {}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
    assert {path.name for path in tmp_path.glob("*.png")} == set(
        re.findall(r"pictures/([\w.]+)", text)
    )
    for section in (names["adata"], names["upper"], names["new"]):
        assert ari(section.obs["domain"], section.obs["true_domain"]) > 0.85


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_outside_the_checkout(tmp_path, source):
    def run(*words, **options):
        return subprocess.run(
            words, cwd=tmp_path, check=True, capture_output=True, text=True, **options
        )

    pip, alone = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        run(*pip, "wheel", *alone, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is no git checkout")
    run(*pip, "install", *alone, "--target", "installed", package)
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    where = run(sys.executable, "-c", "import tissuedomains as t; print(t.__file__)", env=installed)
    assert where.stdout.startswith(str(tmp_path))
    assert (
        "ARI"
        in run(tmp_path / "installed/bin/tissuedomains", "demo", "-o", "out", env=installed).stdout
    )
    assert "<canvas" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
