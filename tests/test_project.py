"""Promises of the project as a whole: its layers, and results stored by earlier releases."""

import ast
from pathlib import Path

import anndata
import pandas as pd
from builders import command

import tissuedomains

LAYERS = [
    "core", "spatial", "images", "embedding", "clustering", "analysis", "readers", "datasets",
    "modalities", "workflows", "plotting", "outputs", "cli",
]  # fmt: skip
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
