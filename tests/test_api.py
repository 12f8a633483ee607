"""`td.Domains`, scverse's keywords, notes, and what a call may and may not change."""

import ast
import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import tifffile
from builders import ari, cohort, command, layered, painted

import tissuedomains as td
from tissuedomains.cli import app


@pytest.fixture(scope="module")
def sections():
    return cohort([layered(0.8), layered(1.2), layered(1)], batch=0.2, side=14, n_genes=120)


@pytest.fixture
def three(sections):
    return [one.copy() for one in sections]


@pytest.fixture(scope="module")
def fitted(sections):
    return td.find_domains(sections[0], 4, copy=True)


def test_a_model_fits_predicts_and_comes_back_from_its_file_and_its_result(three, tmp_path):
    model = td.Domains(4).fit(three[:2])
    model.predict(three[2])
    spots = pd.concat([one.obs for one in three])
    assert ari(spots["domain"], spots["truth"]) > 0.9
    model.save(tmp_path / "model")
    for source in (tmp_path / "model", three[0]):
        again = td.Domains.load(source).predict(three[2], copy=True)
        assert again.obs["domain"].equals(three[2].obs["domain"])


def test_an_unfitted_model_says_so(three):
    with pytest.raises(td.InputError, match="not been fitted"):
        td.Domains().predict(three[0])


def test_layer_and_spatial_key_hold_for_the_fit_and_all_that_follows(three, fitted):
    adata, shuffled = three[0], np.random.default_rng(0).permutation(three[0].n_obs)
    adata.layers["umis"], adata.X = adata.X, adata.X[shuffled]
    adata.obsm["aligned"], adata.obsm["spatial"] = (
        adata.obsm["spatial"],
        adata.obsm["spatial"][shuffled],
    )
    td.find_domains(adata, 4, layer="umis", spatial_key="aligned")
    assert adata.obs["domain"].equals(fitted.obs["domain"])
    pd.testing.assert_frame_equal(td.find_markers(adata), td.find_markers(fitted))
    pd.testing.assert_frame_equal(
        td.measure_domains(adata).borders, td.measure_domains(fitted).borders
    )
    td.find_domains(adata, 4, key_added="plain")
    assert ari(adata.obs["plain"], adata.obs["truth"]) < 0.3


@pytest.mark.parametrize("keyword", ["layer", "spatial_key", "use_rep"])
def test_a_field_that_is_not_there_is_named(three, keyword):
    with pytest.raises(td.InputError, match="has no 'absent'"):
        td.find_domains(three[0], 4, **{keyword: "absent"})


def test_use_rep_is_fitted_in_place_of_the_counts(three):
    adata = three[0]
    left = adata.obsm["spatial"][:, 0] < np.median(adata.obsm["spatial"][:, 0])
    adata.obsm["X_own"] = np.random.default_rng(0).normal(4.0 * left[:, None], 1, (len(left), 5))
    td.find_domains(adata, 2, use_rep="X_own")
    assert ari(adata.obs["domain"], left) > 0.9


@pytest.mark.filterwarnings("ignore:::spatialdata", "ignore:::dask", "ignore:::xarray_schema")
def test_a_spatialdata_object_gets_its_labels_back(three, fitted):
    from spatialdata import SpatialData
    from spatialdata.models import ShapesModel, TableModel

    adata = three[0]
    circles = ShapesModel.parse(adata.obsm.pop("spatial"), geometry=0, radius=1)
    adata.obs["region"], adata.obs["id"] = pd.Categorical(["spots"] * adata.n_obs), circles.index
    table = TableModel.parse(adata, region="spots", region_key="region", instance_key="id")
    data = SpatialData(shapes={"spots": circles}, tables={"table": table})
    td.find_domains(data, 4)
    assert data["table"].obs["domain"].equals(fitted.obs["domain"])
    td.recut(data, 2)
    assert data["table"].obs["domain"].nunique() == 2


def test_spots_without_counts_are_noted_and_lie_at_the_embeddings_centre(three):
    adata = three[0]
    adata.X = adata.X.multiply(np.arange(adata.n_obs)[:, None] >= 7).tocsr()
    with pytest.warns(td.Note, match="7 spots were left out") as caught:
        td.find_domains(adata, 4)
    assert caught[0].filename == __file__
    assert adata.obs["domain"].isna().sum() == 7
    assert not adata.obsm["X_domain"][:7].any()


def test_the_users_own_fields_are_kept_and_only_ours_are_replaced(three):
    adata = three[0]
    adata.obs["domain"], adata.uns["domain"] = "mine", "my notes"
    with pytest.warns(td.Note, match="is kept as"):
        td.find_domains(adata, 4)
    assert (set(adata.obs["domain_original"]), adata.uns["domain_original"]) == (
        {"mine"},
        "my notes",
    )
    adata = adata[10:].copy()
    td.find_domains(adata, 3)
    assert "domain_original_2" not in adata.obs
    adata.obs.loc[adata.obs["domain"] == "2", "domain"] = "1"
    corrected = adata.obs["domain"].tolist()
    td.find_domains(adata, 3)
    assert adata.obs["domain_original_2"].tolist() == corrected


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: a[:16],
        lambda a: a[:2],
        lambda a: a[:, :12],
        lambda a: anndata.AnnData(0 * a.X, a.obs, a.var, obsm=a.obsm),
    ],
    ids=["few spots", "two spots", "few genes", "no counts"],
)
def test_a_poor_sample_is_set_aside_and_changes_no_other(three, spoil, tmp_path):
    usual, given = td.find_domains(three[:2], 4, copy=True), {"poor": spoil(three[2]).copy()}
    given |= {"a": three[0], "b": three[1]}
    with pytest.warns(td.Note, match="poor was set aside"):
        td.find_domains(given, 4)
    assert all(o.obs["domain"].equals(a.obs["domain"]) for o, a in zip(usual, three, strict=False))
    td.recut(given, 3)
    td.write_results(given, tmp_path, labels_only=True)
    labelled = (
        pd.read_csv(tmp_path / "domains.csv").groupby("sample")["domain"].agg(["count", "size"])
    )
    assert labelled.loc["poor"].tolist() == [0, given["poor"].n_obs]


def test_python_writes_the_commands_folder_and_leaves_the_section_alone(three, tmp_path):
    three[0].write_h5ad(tmp_path / "a.h5ad")
    command("run", tmp_path / "a.h5ad", "--domains", 4, "-o", tmp_path / "command")
    td.find_domains(adata := three[0], 4)
    before = (list(adata.obs), list(adata.uns), list(adata.uns["domain"]))
    td.write_results({"a": adata}, tmp_path / "python")
    assert (list(adata.obs), list(adata.uns), list(adata.uns["domain"])) == before
    first, second = (
        {path.relative_to(folder): path for path in folder.rglob("*")}
        for folder in (tmp_path / "command", tmp_path / "python")
    )
    assert first.keys() == second.keys()
    for name in ("domains.csv", "model.safetensors"):
        assert first[Path(name)].read_bytes() == second[Path(name)].read_bytes()


def test_a_settings_file_gives_way_to_the_command_line(three, tmp_path):
    three[0].write_h5ad(tmp_path / "a.h5ad")
    run = ["run", tmp_path / "a.h5ad", "--labels-only", "--settings", tmp_path / "s.toml", "-o"]
    (tmp_path / "s.toml").write_text("n_neighbours = 5\nseed = 3\n[weights]\nrna = 2\n")
    command(*run, tmp_path / "out", "--seed", 4, "--domains", 4)
    used = json.loads((tmp_path / "out/run.json").read_text())["settings"]
    assert (used["n_neighbours"], used["seed"], used["weights"]) == (5, 4, {"rna": 2})
    (tmp_path / "s.toml").write_text("neighbours = 5\n")
    assert "Did you mean 'n_neighbours'" in command(*run, tmp_path / "typo").stderr


def test_the_command_reaches_the_work_only_through_the_public_names():
    trees = (ast.parse(path.read_text("utf-8")) for path in Path(app.__file__).parent.glob("*.py"))
    modules = {
        node.module for t in trees for node in ast.walk(t) if isinstance(node, ast.ImportFrom)
    }
    ours = {name.split(".", 1)[1] for name in modules if name.startswith("tissuedomains.")}
    assert {name for name in ours if not name.startswith(("cli", "core"))} == {"outputs.tables"}


def test_compare_reads_outlines_in_the_pixels_of_the_runs_scan(three, tmp_path):
    adata = three[0]
    scan = painted(2 * adata.obsm["spatial"], adata.obs["truth"].to_numpy(float))[..., 0]
    tifffile.imwrite(tmp_path / "scan.tif", scan)
    td.find_domains(adata, 4, image=tmp_path / "scan.tif", image_scale=2, orientation="as-is")
    td.write_results(adata, tmp_path / "out", plots="none")
    scores = td.compare_labels([tmp_path / "out", tmp_path / "out/exports/qupath.geojson"])
    assert scores["ari"].item() > 0.95


def test_one_misplaced_spot_leaves_the_areas_as_they_were(fitted):
    moved = fitted.copy()
    moved.obsm["spatial"] = moved.obsm["spatial"].astype(float)
    moved.obsm["spatial"][0] = 1e9
    usual, found = (td.measure_domains(one).domains["area"] for one in (fitted, moved))
    np.testing.assert_allclose(found, usual, rtol=0.08)
    assert len(td.find_structures(moved)) <= len(td.find_structures(fitted.copy())) + 1
