"""The layout of a results folder, its findings, and what `--overwrite` may touch."""

import json
import re
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from builders import ari, cohort, layered
from PIL import Image

import tissuedomains as td

RELEASED = Path(__file__).parent / "stored/cohort-1"
TOP = {"domains.csv", "run.json", "report.html", "model.safetensors", "tables", "figures"}


@pytest.fixture(scope="module")
def pair():
    sections = cohort([layered(0.8), layered(1.2)], side=14, n_genes=80, batch=0.1)
    for one in sections:
        one.obs["kind"] = np.where(one.obs["truth"].astype(int) < 2, "T/NK", "=B")
    td.find_domains(named := dict(zip(["a/..", "b"], sections, strict=True)), 4)
    return named


@pytest.fixture(scope="module")
def sets(pair):
    best = td.find_markers(pair).query("rank <= 3")
    return {f"set {name}": own.tolist() for name, own in best.groupby("domain")["feature"]}


@pytest.fixture(scope="module")
def explained(pair, sets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("explained")
    asked = {"cell_types": "kind", "signatures": sets, "layers": "all", "palette": "1=black"}
    td.write_results(pair, folder, figures="svg", dpi=50, **asked)
    return folder


def table(folder, name):
    return pd.read_csv(folder / f"tables/{name}.csv", dtype={"domain": str})


def files(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_cohort_has_its_own_figures_and_a_folder_for_each_sample(explained, pair):
    assert {path.name for path in explained.iterdir()} == TOP | {"samples"}
    assert files(explained) == {
        "run.json",
        *json.loads((explained / "run.json").read_text())["files"],
    }
    assert {path.stem for path in (explained / "figures").iterdir()} == {
        *(
            "domains",
            "shares",
            "marker_heatmap",
            "composition",
            "enrichment",
            "signatures",
            "gradients",
        )
    }
    for name in ("1-a_", "2-b"):
        own = {path.name for path in (explained / "samples" / name).iterdir()}
        assert own == {"result.h5ad", "tables", "exports"}
    assert "domain_structure" not in pair["b"].obs
    assert "domain_colors" not in pair["b"].uns


def test_the_tables_are_those_of_the_python_calls(explained, pair, sets):
    copies = {name: one.copy() for name, one in pair.items()}
    expected = {
        "markers": td.find_markers(copies),
        "composition": td.composition(copies, "kind"),
        "structures": td.find_structures(copies),
        "signatures": td.score_signatures(copies, sets),
        "gradients": td.find_gradients(copies, layers="all", cell_types="kind").profiles,
    }
    for name, wanted in expected.items():
        numbers = wanted.select_dtypes("number")
        np.testing.assert_allclose(table(explained, name)[list(numbers)], numbers, 1e-3, 1e-4)
    assert table(explained, "proposed_names")["name"].tolist() == list(sets)
    details = table(explained / "samples/2-b", "spot_details")
    assert details["structure"].tolist() == copies["b"].obs["domain_structure"].tolist()
    summed = pd.read_parquet(explained / "samples/2-b/tables/structure_counts.parquet")
    first = (details["structure"] == 1).to_numpy()
    found = summed.query("structure == 1").set_index("feature")["count"]
    assert found.to_dict() == copies["b"].to_df()[first].sum().loc[lambda sums: sums > 0].to_dict()


def test_a_renamed_result_keeps_its_cell_types_and_signatures(explained, tmp_path):
    sections = td.read_results(explained)
    assert [one.name for one in sections] == ["a/..", "b"]
    assert sections[1].adata.uns["domain_colors"][0] == "#000000"
    td.rename(sections, explained / "tables/proposed_names.csv")
    td.write_results(sections, tmp_path, plots="none")
    for name in ("composition", "signatures"):
        before = table(explained, name)
        pd.testing.assert_frame_equal(
            table(tmp_path, name), before.assign(domain="set " + before["domain"])
        )
    assert not [name for name in files(tmp_path) if "gradient" in name or "figures" in name]


def test_marked_spots_are_saved_and_never_scored(pair, tmp_path):
    adata = pair["b"].copy()
    truth, is_marked = adata.obs["domain"].astype(str), np.arange(adata.n_obs) % 4 == 0
    truth[np.arange(adata.n_obs) % 7 == 0] = "1"
    adata.obs["domain_marks"] = adata.obs["domain"].where(is_marked)
    adata.obs["domain_suggested"] = pd.Series([2, 1], adata.obs_names[[5, 9]])
    record = td.write_results(adata, tmp_path, annotation=truth, labels_only=True)
    assert record["samples"][0]["n_marked"] == is_marked.sum()
    assert table(tmp_path, "suggested_marks")["barcode"].tolist() == list(adata.obs_names[[9, 5]])
    assert record["scores"] == record["samples"][0]["scores"]
    assert record["scores"]["n_spots"] == (~is_marked).sum()
    expected = ari(adata.obs["domain"][~is_marked], truth[~is_marked])
    assert record["scores"]["ari"] == pytest.approx(expected)
    saved = table(tmp_path, "marks").set_index("barcode")["domain"].rename(str)
    assert saved.to_dict() == adata.obs["domain"][is_marked].to_dict()


def test_overwriting_spares_users_files_in_every_subfolder(explained, pair, tmp_path):
    shutil.copytree(explained, out := tmp_path / "out")
    own = {"figures/mine.png", "samples/2-b/tables/notes.txt", "samples/3-copy/result.h5ad"}
    for name in own:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text("mine")
    assert len(td.read_results(out)) == 2
    record = json.loads((out / "run.json").read_text())
    (tmp_path / "outside").write_text("mine")
    record["files"] += ["../outside", str(tmp_path / "outside"), "figures"]
    (out / "run.json").write_text(json.dumps(record))
    td.write_results(pair["b"], out, labels_only=True, overwrite=True)
    assert files(out) == own | {"run.json", "domains.csv"}
    assert (tmp_path / "outside").exists()
    assert not (out / "tables").exists()
    (out / "figures/domains.png").write_text("mine")
    with pytest.raises(td.InputError, match="will not replace"):
        td.write_results(pair["b"], out, plots="domains", dpi=50, overwrite=True)
    assert files(out) == own | {"run.json", "domains.csv", "figures/domains.png"}


@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to(path.parent.parent)])
def test_a_file_or_link_in_a_subfolders_place_is_refused(pair, tmp_path, make):
    make(tmp_path / "tables")
    with pytest.raises(td.InputError, match="a file or a link"):
        td.write_results(pair["b"], tmp_path, overwrite=True)


def test_a_released_folder_opens_and_can_be_replaced(pair, tmp_path):
    shutil.copytree(RELEASED, out := tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    assert len(td.read_results(out)) == len(list(out.glob("result-*.h5ad"))) > 1
    record = td.write_results(pair["b"], out, plots="none", overwrite=True)
    assert files(out) == {"run.json", "notes.txt", *record["files"]}
    (out / "run.json").write_text(json.dumps(record | {"format_version": 3}))
    with pytest.raises(td.InputError, match="newer release"):
        td.read_results(out)


def test_figures_are_drawn_again_at_another_size(explained, tmp_path):
    sections, size = td.read_results(explained), {"figure_width": 50.8, "dpi": 100}
    with pytest.warns(td.Note, match="nothing to draw as dice"):
        drawn = td.write_figures(
            sections, tmp_path, samples="b", plots="domains,structures,dice", **size
        )
    assert drawn == [tmp_path / "domains.png", tmp_path / "structures.png"]
    with Image.open(drawn[0]) as image:
        assert image.width == 200
    gene = sections[0].load().var_names[0]
    asked = {"plots": "genes", "genes": gene, "figures": "svg", "overwrite": True, "dpi": 50}
    (again,) = td.write_figures(sections, tmp_path, **asked)
    assert f"b: {gene}" in re.findall(r">([^<]*)</text>", again.read_text())
    with pytest.raises(td.InputError, match="a folder of their own"):
        td.write_figures(sections, explained, overwrite=True)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"plots": "domains,pie"}, "no 'pie'"),
        ({"figures": "gif"}, "png, pdf, svg"),
        ({"figure_width": 3.5}, "millimetres"),
        ({"crop": "1,2,3"}, "four numbers"),
        ({"palette": "nonesuch"}, "not a colour"),
        ({"cell_types": "gone.csv"}, "does not exist"),
        ({"signatures": "gone.gmt"}, "does not exist"),
        ({"border": 1, "layers": "all"}, "either"),
        ({"layers": "all", "labels_only": True}, "rules out"),
    ],
)
def test_a_bad_request_is_refused_before_the_work(asked, message, tmp_path):
    with pytest.raises(td.InputError, match=message):
        td.ResultsFolder(tmp_path / "out", **asked)


def test_a_figure_that_fails_leaves_nothing(pair, tmp_path):
    with pytest.raises(td.InputError, match="no gene or protein 'nonesuch'"):
        td.write_results(pair["b"], tmp_path / "out", plots="genes", genes="nonesuch")
    assert not list(tmp_path.iterdir())


def test_a_usual_figure_that_does_not_fit_becomes_a_note(pair, tmp_path, monkeypatch):
    monkeypatch.setattr("tissuedomains.plotting.panels.MOST_PANELS", 1)
    with pytest.warns(td.Note, match="domains was not drawn"):
        record = td.write_results(pair, tmp_path, dpi=50)
    assert {"figures/shares.png", "report.html"} < set(record["files"])


def test_one_anndata_is_written_when_a_sample_lacks_a_domain(pair, tmp_path):
    whole = anndata.concat(pair, label="sample", index_unique="-")
    td.find_domains(
        whole := anndata.AnnData(
            whole.X, whole.obs[["sample"]], obsm={"spatial": whole.obsm["spatial"]}
        ),
        4,
    )
    whole = whole[(whole.obs["sample"] != "b") | (whole.obs["domain"] != "1")].copy()
    whole.uns["domain_colors"] = colours = ["#000001", "#000002", "#000003", "#000004"]
    td.write_results(whole, tmp_path, plots="none")
    written = anndata.read_h5ad(tmp_path / "samples/2-b/result.h5ad")
    assert (
        written.obs["domain"].tolist() == whole.obs["domain"][whole.obs["sample"] == "b"].tolist()
    )
    assert written.obs["domain"].cat.categories.tolist() == ["1", "2", "3", "4"]
    assert written.uns["domain_colors"].tolist() == colours
