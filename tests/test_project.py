"""Promises of the project as a whole: its layers, stored results, locks and installs."""

import ast
import os
import re
import subprocess
import sys
import tomllib
from itertools import chain
from pathlib import Path

import anndata
import pandas as pd
import pytest
from builders import command
from packaging.requirements import Requirement

import tissuedomains
from tissuedomains.core import errors

LAYERS = [
    "core", "spatial", "images", "embedding", "clustering", "analysis", "readers", "datasets",
    "modalities", "cohort", "methods", "api", "plotting", "outputs", "viewer", "cli",
]  # fmt: skip
ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
STORED = Path(__file__).parent / "stored"
HIDDEN = [*chain(*errors.EXTRAS.values()), "dask", "numba", "scanpy", "spatialdata"]
WITHOUT_EXTRAS = f"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in {HIDDEN} else find(name, *more)
"""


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


@pytest.mark.parametrize(
    ("lock", "extras"), [("core", []), ("test", PROJECT["optional-dependencies"])]
)
def test_a_lock_meets_the_requirements_and_holds_only_versions(lock, extras):
    lines = (ROOT / f"locks/{lock}.txt").read_text(encoding="utf-8").splitlines()
    pins = [Requirement(line) for line in lines if not line.startswith("#")]
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    assert not [line for line in lines if "/" in line]
    optional = [one for extra in extras for one in PROJECT["optional-dependencies"][extra]]
    for wanted in map(Requirement, PROJECT["dependencies"] + optional):
        if wanted.name != PROJECT["name"]:
            assert versions.get(wanted.name, "0") in wanted.specifier, f"{wanted}: run `make lock`"


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("networks", ["run", "--preset", "paper"]),
        ("networks", ["run", "--model", "resnet18"]),
        ("networks", ["morphology"]),
        ("umap", ["run", "--umap"]),
        ("umap", ["morphology", "--preset", "paper"]),
        ("registration", ["run", "--reference-image", "bundled"]),
        ("dask", ["run", "--scheduler", "tcp://127.0.0.1:1"]),
    ],
)
def test_a_missing_extra_stops_a_command_before_its_work(tmp_path, monkeypatch, extra, words):
    assert extra in PROJECT["optional-dependencies"]
    monkeypatch.setitem(errors.EXTRAS, extra, ("a_module_that_is_missing",))
    (tmp_path / "unread.h5ad").write_text("Reading this would give another error.")
    result = command(*words, tmp_path / "unread.h5ad", "-o", tmp_path / "out")
    assert result.exit_code == 1
    assert re.search(rf"pip install .*'tissuedomains\[{extra}\]'", result.stderr)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_outside_the_checkout_without_its_extras(tmp_path, source):
    def run(*words, **options):
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done

    pip, alone = [sys.executable, "-m", "pip"], ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "wheel":
        run(*pip, "wheel", *alone, ROOT)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is no git checkout")
    run(*pip, "install", *alone, "--no-compile", "--target", "installed", package)
    (tmp_path / "installed/sitecustomize.py").write_text(WITHOUT_EXTRAS)
    installed = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    where = run(sys.executable, "-c", "import tissuedomains as t; print(t.__file__)", env=installed)
    assert where.stdout.startswith(str(tmp_path))
    demo = run(tmp_path / "installed/bin/tissuedomains", "demo", "-o", "out", env=installed)
    assert "ARI" in demo.stdout
    assert "Warning" not in demo.stderr
    assert "<canvas" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
