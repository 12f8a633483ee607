"""Cohorts through the command: inputs, sample sheets, outputs and Dask. All are simulated."""

import csv
import json
import weakref

import anndata
import numpy as np
import pandas as pd
import pytest
from builders import (
    ari,
    cohort,
    command,
    layered,
    positions_table,
    with_island,
    write_h5,
    write_mtx,
)

import tissuedomains as td
from tissuedomains.cohort import opening


@pytest.fixture(scope="module")
def sections():
    return cohort(
        [layered(0.8), layered(1.2), layered(), layered(1.4), with_island],
        side=18,
        n_genes=150,
        batch=0.2,
    )


@pytest.fixture(scope="module")
def study(sections, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for name, one in zip("abcde", sections, strict=True):
        (folder / name).mkdir()
        one.write_h5ad(folder / name / "counts.h5ad")
        one.obs["truth"].rename_axis("barcode").to_csv(folder / name / "truth.csv")
    rows = {"sample": ["=a", "b", "c", "d"], "input": [f"{name}/counts.h5ad" for name in "abcd"]}
    rows |= {"annotation": [f"{name}/truth.csv" for name in "abcd"], "condition": list("xxyy")}
    pd.DataFrame(rows).to_csv(folder / "sheet.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def results(study):
    options = ["--domains", 4, "--cache", study / "cache"]
    assert command("run", study / "sheet.csv", "-o", study / "out", *options).exit_code == 0
    return study / "out"


def run(folder, *arguments, domains=4):
    result = command("run", *arguments, "-o", folder / "out", "--domains", domains, "--labels-only")
    assert result.exit_code == 0, result.stderr
    return pd.read_csv(folder / "out/domains.csv")


def test_a_sheet_gives_every_cohort_output(results, sections):
    table, record = (
        pd.read_csv(results / "domains.csv"),
        json.loads((results / "run.json").read_text()),
    )
    assert table["sample"].unique().tolist() == ["'=a", "b", "c", "d"]
    assert record["scores"]["ari"] > 0.95
    assert {
        "figures/scores.png",
        "figures/shares.png",
        "tables/gene_tests.csv",
        "tables/structure_tests.csv",
    } < set(record["files"])
    shares = pd.read_csv(results / "tables/shares.csv").set_index(["sample", "domain"])
    assert shares["spots"].to_dict() == table.groupby(["sample", "domain"]).size().to_dict()
    assert len(pd.read_csv(results / "tables/share_tests.csv")) == 4
    stored = anndata.read_h5ad(results / "samples/2-b/result.h5ad")
    assert (stored.X != sections[1].X).nnz == 0
    assert set(stored.obs["condition"]) == {"x"}
    sums = pd.read_csv(results / "tables/pseudobulk.csv")["b|1"]
    assert sums.tolist() == np.ravel(stored[stored.obs["domain"] == "1"].X.sum(axis=0)).tolist()
    assert "Between conditions" in (results / "report.html").read_text(encoding="utf-8")


def test_names_carry_through_the_model_to_new_sections(study, results, tmp_path, monkeypatch):
    monkeypatch.setattr("tissuedomains.core.errors.find_spec", lambda name: None)
    (tmp_path / "names.csv").write_text("domain,name\n1,top\n2,top\n")
    renamed = command(
        "rename", results, tmp_path / "names.csv", "-o", tmp_path / "named", "--plots", "none"
    )
    assert "tissuedomains[conditions]" in renamed.stderr
    assert pd.read_csv(tmp_path / "named/tables/share_tests.csv")["domain"].tolist() == [
        "top",
        "3",
        "4",
    ]
    assert (
        command(
            "predict", tmp_path / "named", study / "e", "-o", tmp_path / "new", "--labels-only"
        ).exit_code
        == 0
    )
    table, truth = (
        pd.read_csv(tmp_path / "new/domains.csv", dtype=str),
        pd.read_csv(study / "e/truth.csv")["truth"],
    )
    assert (table["domain"][truth < 2] == "top").mean() > 0.95
    assert (table["novel"] == "1").equals(table["domain"].isna())
    assert table["domain"][truth == 4].isna().mean() > 0.7


def test_recut_takes_the_whole_cohort(results, tmp_path):
    command("recut", results, "--domains", 2, "-o", tmp_path, "--labels-only")
    fine, coarse = (pd.read_csv(folder / "domains.csv")["domain"] for folder in (results, tmp_path))
    assert coarse.groupby(fine).nunique().tolist() == [1] * 4


@pytest.mark.parametrize("form", ["inputs", "spreadsheet", "xlsx", "merged", "download"])
def test_every_way_to_give_a_cohort_gives_its_result(study, sections, results, tmp_path, form):
    sheet = pd.DataFrame({"Sample": list("abcd"), " INPUT ": [study / name for name in "abcd"]})
    given = [tmp_path / "sheet.csv"]
    if form == "inputs":
        given = [study / name / "counts.h5ad" for name in "abcd"]
    elif form == "spreadsheet":
        text = "My study;\r\n;\r\n" + sheet.to_csv(sep=";", index=False, lineterminator="\r\n")
        given[0].write_bytes(text.encode("utf-8-sig") + b";\r\n")
    elif form == "xlsx":
        sheet.astype(str).to_excel((given := [tmp_path / "sheet.xlsx"])[0])
    elif form == "merged":
        whole = anndata.concat(
            dict(zip("abcd", sections, strict=False)), label="library_id", index_unique="_"
        )
        whole.obs_names = np.concatenate([one.obs_names for one in sections[:4]])
        whole.write_h5ad((given := [tmp_path / "all.h5ad"])[0])
    else:
        (given := [tmp_path / "geo"])[0].mkdir()
        for name, one in zip("abcd", sections, strict=False):
            write_h5(one, given[0] / f"{name}_filtered_feature_bc_matrix.h5")
            positions_table(one).to_csv(given[0] / f"{name}_tissue_positions.csv.gz", index=False)
    table, expected = run(tmp_path, *given), pd.read_csv(results / "domains.csv")
    assert table["sample"].unique().tolist() == list("abcd")
    pd.testing.assert_frame_equal(*(one[["barcode", "domain"]] for one in (table, expected)))


@pytest.mark.parametrize("by", ["piece", "each", "barcodes", "outline"])
def test_a_sheet_splits_one_slide(sections, tmp_path, by):
    slide = anndata.concat(dict(zip(["left", "right"], sections, strict=False)), index_unique="-")
    is_right = slide.obs_names.str.endswith("right")
    slide.obsm["spatial"][is_right, 0] += 500
    slide.write_h5ad(tmp_path / "slide.h5ad")
    outlines = []
    for name, x in (("left", 0), ("right", 500)):
        (tmp_path / f"{name}.txt").write_text(
            "\n".join(slide.obs_names[slide.obs_names.str.endswith(name)])
        )
        ring = [[x, 0], [x + 490, 0], [x + 490, 999], [x, 999], [x, 0]]
        outlines.append(
            {"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"name": name}}
        )
    (tmp_path / "o.geojson").write_text(json.dumps(outlines))
    columns = {"piece": [1, 2], "barcodes": ["left.txt", "right.txt"], "outline": ["o.geojson"] * 2}
    rows = {"sample": ["left", "right"], by: columns[by]} if by in columns else {"piece": ["each"]}
    pd.DataFrame(rows).assign(input="slide.h5ad").to_csv(tmp_path / "sheet.csv", index=False)
    table = run(tmp_path, tmp_path / "sheet.csv")
    assert table["barcode"].tolist() == slide.obs_names.tolist()
    assert (pd.factorize(table["sample"])[0] == is_right).all()
    assert ari(table["domain"], slide.obs["truth"]) > 0.95


def test_every_bad_section_is_named_before_the_work(study, sections, tmp_path):
    (tmp_path / "cut.h5ad").write_bytes((study / "a/counts.h5ad").read_bytes()[:5000])
    sections[0][:9].write_h5ad(tmp_path / "tiny.h5ad")
    given = [study / "a", tmp_path / "cut.h5ad", tmp_path / "tiny.h5ad"]
    failure = command("run", *given, "-o", tmp_path / "out")
    assert failure.exit_code == 1
    assert "cut.h5ad cannot be read" in failure.stderr
    assert "tiny: Only 9 spots" in failure.stderr
    assert "reducing" not in failure.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sample,input\nx,a\nx,b", "more than once"),
        ("sample,input\nx,a\ny,", "Row 2"),
        ("sample,input\nx,gone\ny,lost", "lost does not exist"),
        ("sample,folder,image\nx,a,a.tif", "column called input"),
        ("input,piece\na,2", "no piece 2"),
        ("input,piece\na,left", "a number from 1"),
        ("input,condition\na,x\nb,", "column 'condition'"),
    ],
)
def test_a_bad_sheet_names_the_cause(study, tmp_path, text, message):
    (study / "bad.csv").write_text(text)
    assert message in command("run", study / "bad.csv", "-o", tmp_path).stderr


def test_sections_are_not_held_together(study, tmp_path, monkeypatch):
    alive, most = [], []

    def read(*given, **options):
        most.append(sum(one() is not None for one in alive))
        alive.append(weakref.ref((adata := td.read(*given, **options)).X))
        adata.raw = adata if len(alive) % 2 else None
        return adata

    monkeypatch.setattr(opening, "read", read)
    run(tmp_path, study / "sheet.csv")
    assert len(most) == 8
    assert max(most) == 0


def test_a_mistyped_sample_key_joins_no_tissue(study, tmp_path):
    failure = command("run", study / "a", "--sample-key", "specimen", "-o", tmp_path)
    assert "no column 'specimen'" in failure.stderr


def test_a_table_of_spots_with_samples_is_a_cohort_and_no_sheet(sections, tmp_path):
    tables = [
        one.to_df().assign(
            sample=name,
            annotation="layer",
            x=one.obsm["spatial"][:, 0],
            y=one.obsm["spatial"][:, 1],
        )
        for name, one in zip("ab", sections, strict=False)
    ]
    pd.concat(tables).to_csv(tmp_path / "cell_by_gene.csv")
    table = run(tmp_path, tmp_path / "cell_by_gene.csv")
    assert table["sample"].unique().tolist() == ["a", "b"]
    assert ari(table["domain"], pd.concat([one.obs["truth"] for one in sections[:2]])) > 0.95


def test_an_export_from_r_keeps_its_samples_apart(sections, tmp_path):
    whole = anndata.concat(
        dict(zip("ab", sections, strict=False)), label="sample", index_unique="_"
    )
    write_mtx(whole, tmp_path / "export")
    places = whole.obs[["sample"]].assign(
        x=whole.obsm["spatial"][:, 0], y=whole.obsm["spatial"][:, 1]
    )
    places[::-1].to_csv(tmp_path / "xy.csv", index_label="barcode", quoting=csv.QUOTE_NONNUMERIC)
    table = run(tmp_path, tmp_path / "export", "--coordinates", tmp_path / "xy.csv")
    assert table["sample"].tolist() == whole.obs["sample"].tolist()
    assert ari(table["domain"], whole.obs["truth"]) > 0.95
