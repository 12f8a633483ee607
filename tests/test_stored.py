"""Files that release 0.3.0 wrote, all from simulated sections, must keep working."""

from pathlib import Path

import anndata
import pandas as pd
import pytest
from builders import command

import tissuedomains as td

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    ("model", "column"), [("paper-1.safetensors", "paper"), ("cohort-1", "cohort")]
)
def test_a_model_of_format_1_predicts_as_it_did_and_after_saving(tmp_path, model, column):
    """The section is new to the models, and holds the labels that 0.3.0 predicted."""
    adata = anndata.read_h5ad(STORED / "predicted-1.h5ad")
    td.Domains.load(STORED / model).save(tmp_path / "saved")
    for source in (STORED / model, tmp_path / "saved"):
        found = td.predict(source, adata, copy=True).obs["domain"]
        assert found.tolist() == adata.obs[column].tolist()


def test_a_cohorts_folder_of_format_1_is_renamed_with_its_model(tmp_path):
    """Its figures and tables, which nothing reads back, were deleted."""
    (tmp_path / "names.csv").write_text("domain,name\ntop,surface\n")
    done = command("rename", STORED / "cohort-1", tmp_path / "names.csv", "-o", tmp_path / "out")
    assert done.exit_code == 0
    before, after = (
        pd.read_csv(one / "domains.csv") for one in (STORED / "cohort-1", tmp_path / "out")
    )
    pd.testing.assert_frame_equal(
        after.drop(columns="confidence"),
        before.drop(columns="confidence").replace("top", "surface"),
    )
    assert td.Domains.load(tmp_path / "out").names == ["surface", "3", "4", "5"]
    for old, new in zip(
        *map(td.read_results, (STORED / "cohort-1", tmp_path / "out")), strict=True
    ):
        assert (old.load().X != new.load().X).nnz == 0
        assert "domain_original" not in new.load().obs
