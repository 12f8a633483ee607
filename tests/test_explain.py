import json

import anndata
import numpy as np
import pandas as pd
import pytest
import shapely
from builders import ari, counted, grid, labels
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import tissuedomains as td
from tissuedomains.analysis import markers


@given(st.integers(0, 999), st.integers(2, 5), st.floats(0.8, 3))
def test_rank_sums_match_scipy_also_when_merged(seed, n_groups, rate):
    rng = np.random.default_rng(seed)
    values = np.vstack([rng.poisson(rate, (58, 6)), np.eye(2, 6) + 1]).astype(np.float32)
    codes = np.arange(60) % (2 * n_groups)
    sums = markers.rank_sums(sparse.csr_array(values), codes, 2 * n_groups)
    merged = sums.regroup(np.arange(2 * n_groups) // 2)
    table = markers.marker_table([merged], pd.RangeIndex(n_groups), pd.RangeIndex(6))
    found, inside = table[table["domain"] == 0].sort_values("feature"), codes < 2
    expected = stats.mannwhitneyu(
        *(values[rows].astype(float) for rows in (inside, ~inside)),
        use_continuity=False,
        method="asymptotic",
    )
    np.testing.assert_allclose(2 * stats.norm.sf(found["score"].abs()), expected.pvalue, rtol=1e-6)
    np.testing.assert_allclose(found["auc"], expected.statistic / inside.sum() / (~inside).sum())


def test_markers_match_their_formulas(section, monkeypatch):
    monkeypatch.setattr(markers, "VALUES_AT_A_TIME", 30_000)
    found = td.find_markers(section, "true_domain").query("domain == 'layer 2'")
    counts, inside = section.to_df(), section.obs["true_domain"] == "layer 2"
    logged = np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4)[found["feature"]]
    sides = logged[inside], logged[~inside]
    auc = stats.mannwhitneyu(*sides).statistic / len(sides[0]) / len(sides[1])
    np.testing.assert_allclose(found["auc"], auc, atol=1e-3)
    fold = np.log2(np.expm1(sides[0].mean()) / np.expm1(sides[1].mean()))
    np.testing.assert_allclose(found["log2_fold_change"], fold, atol=1e-3)
    np.testing.assert_allclose(found["share_inside"], (sides[0] > 0).mean())
    assert len(found) == section.n_vars
    assert found["score"].is_monotonic_decreasing


def test_rare_genes_are_no_markers_and_fold_changes_are_bounded():
    codes, values = np.repeat([0, 1], [8, 392]), np.zeros((400, 5), np.float32)
    values[:3, 0] = values[:8, 1] = values[6:16, 2] = values[100:, 3] = 1
    sums = markers.rank_sums(sparse.csr_array(values), codes, 2)
    table = markers.marker_table([sums], pd.RangeIndex(2), pd.RangeIndex(5))
    small = table[table["domain"] == 0]
    assert small["feature"].tolist() == [1, 3]
    expected = np.expm1([1, 0.5 / 392]) / np.expm1([0.5 / 392, 300 / 392])
    np.testing.assert_allclose(small["log2_fold_change"], np.log2(expected))
    assert [best.tolist() for best in markers.best_markers(sums, 1)[0]] == [[1], [3]]
    assert not table.columns.str.startswith("p_").any()


def test_sections_may_spell_and_order_their_genes_differently(section):
    other = section[:, ::-1].copy()
    other.var_names = other.var_names.str.upper()
    for explain in (td.find_markers, td.pseudobulk):
        found, expected = (explain([section, one], "true_domain") for one in (other, section))
        pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_an_added_protein_panel_gets_markers_and_sections_get_a_pseudobulk():
    coordinates, places = grid(20)
    halves = (places[:, 0] > 0.5).astype(int)
    adata = counted(coordinates, halves)
    rates = 50 + 200 * np.outer(halves, np.arange(8) == 3)
    proteins = pd.DataFrame(np.random.default_rng(0).poisson(rates), adata.obs_names).add_prefix(
        "CD"
    )
    td.find_domains(adata, 2, modalities={"protein": proteins})
    best = td.find_markers(adata).query("rank == 1 and assay == 'protein' and domain == '2'")
    assert best["feature"].tolist() == ["CD3"]
    sums = td.pseudobulk([adata, adata[:100]], samples=["a", "b"])
    assert (sums["b", "1"] == adata[:100].to_df()[adata.obs["domain"][:100] == "1"].sum()).all()


def test_real_cortex_markers(data):
    adata = td.read(data / "dlpfc/151673")
    adata.obs["layer"] = pd.read_csv(data / "dlpfc/151673/annotation.csv", index_col=0)[
        "annotation"
    ]
    top = td.find_markers(adata, "layer").query("rank <= 10").groupby("domain")["feature"].agg(list)
    assert top["WM"][0] in ("MOBP", "MBP")
    assert "PCP4" in top["L5"]


def test_areas_borders_and_distances_on_known_shapes():
    places = np.mgrid[:41, :41].reshape(2, -1).T * 10.0
    radii = np.hypot(*(places - 200).T)
    adata = anndata.AnnData(obsm={"spatial": places}, shape=(len(places), 0))
    adata.obs["domain"] = pd.Categorical(np.digitize(radii, [80, 150]).astype(str))
    shapes = td.measure_domains(adata)
    np.testing.assert_allclose(shapes.domains["area"], 100 * shapes.domains["spots"], rtol=0.04)
    assert shapes.borders[["first", "second"]].to_numpy().tolist() == [["0", "1"], ["1", "2"]]
    np.testing.assert_allclose(shapes.borders["length"], 2 * np.pi * np.array([80, 150]), rtol=0.07)
    np.testing.assert_allclose(shapes.border_distance[radii < 80], 80 - radii[radii < 80], atol=9)


def test_spots_are_left_out_with_their_reasons(section, tmp_path):
    counts = section.X.toarray()
    counts[:3], counts[3:6, 0] = np.eye(200)[9], 5000
    section.X, section.var_names = counts, ["mt-Co1", *section.var_names[1:]]
    (tmp_path / "out.txt").write_text("barcode\nsimulated-10\nsimulated-11\n")
    settings = {"min_counts": 50, "max_mito": 0.5, "exclude_spots": tmp_path / "out.txt"}
    found = td.find_domains(section, 5, copy=True, **settings).obs
    assert found["domain_left_out"].dropna().tolist() == (
        ["fewer than 50 counts"] * 3
        + ["over 50% mitochondrial counts"] * 3
        + ["on the excluded list"] * 2
    )
    kept = found["domain"].notna()
    assert (kept == found["domain_left_out"].isna()).all()
    assert (found["domain"][kept] == labels(section[kept].copy(), 5)).all()
    (tmp_path / "fold.geojson").write_text(
        json.dumps(shapely.box(0, 0, 900, 200).__geo_interface__)
    )
    outlined = labels(section, 4, exclude_spots=tmp_path / "fold.geojson")
    assert (outlined.isna() == (section.obsm["spatial"][:, 1] < 200)).all()


def test_genes_are_left_out_by_name_pattern_or_file(tmp_path):
    coordinates, places = grid(20)
    left, top = (places < 0.5).T.astype(int)
    parts = [counted(coordinates, left, 40, 2000), counted(coordinates, top, 100, 150, seed=1)]
    parts[0].var_names = "RPL" + parts[0].var_names
    adata = anndata.concat(parts, axis=1)
    adata.obsm["spatial"] = coordinates
    pd.Series(parts[0].var_names[1:], name="gene").to_csv(tmp_path / "genes.csv", index=False)
    assert ari(labels(adata, 2), left) > 0.9
    for request in ("rp[ls]*", [tmp_path / "genes.csv", "RPL0"]):
        assert ari(labels(adata, 2, exclude_genes=request), top) > 0.9
    with pytest.raises(td.InputError, match="No gene matches 'HB"):
        labels(adata, 2, exclude_genes="HB*")
