"""Several sections through the Python API. All of them are simulated, unless they are `data`."""

import anndata
import numpy as np
import pandas as pd
import pytest
from builders import ari, cohort, counted, grid, layered, painted, pooled_ari, with_island
from hypothesis import given
from hypothesis import strategies as st

import tissuedomains as td
from tissuedomains.cohort import scoring
from tissuedomains.core.progress import Progress
from tissuedomains.spatial.graph import joint_graph, neighbour_graph
from tissuedomains.spatial.sampling import sample_sizes


@pytest.fixture(scope="module")
def three():
    sections = cohort([with_island, layered(0.6), layered(1.5)])
    td.find_domains(sections, 5, cache=False)
    return sections


def merged(sections):
    named = dict(zip("abc", sections, strict=True))
    whole = anndata.concat(named, label="sample", index_unique="-")
    whole.obs = whole.obs[["truth", "sample"]]
    whole.obsm = {"spatial": whole.obsm["spatial"]}
    return whole[np.random.default_rng(0).permutation(whole.n_obs)].copy()


def test_batches_are_removed_and_a_domain_stays_in_its_section(three):
    assert pooled_ari(three) > 0.95
    island = three[0].obs["domain"][three[0].obs["truth"] == 4].mode()[0]
    assert max((one.obs["domain"] == island).mean() for one in three[1:]) < 0.005
    assert f"Domain {island} occurs only in the sample '1'." in three[0].uns["domain"]["notes"]


def test_without_correction_the_batches_become_domains(three):
    assert pooled_ari(td.find_domains(three, 5, batch="none", copy=True)) < 0.8


@pytest.mark.parametrize(
    "odd",
    [lambda p: layered()(p).clip(0, 1), lambda p: np.where(layered()(p) == 2, 4, layered()(p))],
)
def test_a_section_is_given_no_domain_that_it_lacks(odd):
    sections = cohort([odd, layered(0.8), layered(1.2)])
    td.find_domains(sections, pd.concat([one.obs["truth"] for one in sections]).nunique())
    assert pooled_ari(sections) > 0.95


def test_one_anndata_with_a_sample_column_is_the_same_cohort(three, tmp_path):
    whole = merged(three)
    td.find_domains(whole, 5)
    for name, one in zip("abc", three, strict=True):
        assert (whole.obs["domain"][one.obs_names + f"-{name}"].array == one.obs["domain"]).all()
    assert whole.uns["domain"]["sample_key"] == "sample"
    pd.testing.assert_frame_equal(
        td.domain_shares(whole).sort_index().reset_index(drop=True),
        td.domain_shares(three).reset_index(drop=True),
    )
    np.testing.assert_allclose(
        td.find_markers(whole)["score"], td.find_markers(three)["score"], 1e-6, 1e-6
    )
    coarse = td.recut(whole, 3, copy=True).obs["domain"]
    assert coarse.groupby(whole.obs["domain"], observed=True).nunique().max() == 1
    with pytest.raises(td.InputError, match="several sections"):
        td.measure_domains(whole)


def test_the_order_of_the_sections_does_not_matter(three):
    found = td.find_domains(dict(zip("cba", three[::-1], strict=True)), 5, copy=True)
    first, second = (
        pd.concat([one.obs["domain"] for one in part])
        for part in (three, [found[name] for name in "abc"])
    )
    assert (first.array == second.array).mean() > 0.99


def test_recut_and_rename_keep_the_domains_shared(three):
    finer = td.recut(three, 6, copy=True)
    before, after = (np.concatenate([one.obs["domain"] for one in part]) for part in (three, finer))
    assert pd.Series(before).groupby(after).nunique().tolist() == [1] * 6
    named = td.rename(three, {1: "top"}, copy=True)
    assert {tuple(one.obs["domain"].cat.categories) for one in named} == {("top", *"2345")}
    alone = td.find_domains(three[0], 5, copy=True)
    with pytest.raises(td.InputError, match="not fitted together"):
        td.recut([alone, three[1]], 3)


def test_markers_compare_spots_within_their_section():
    sections = cohort([lambda p: (p[:, 1] > 0.1) * 1, lambda p: (p[:, 1] > 0.9) * 1], batch=1)
    for one in sections:
        one.obs["side"] = (np.arange(one.n_obs) % 10 < 1 + 8 * one.obs["truth"].mean()).astype(str)
    assert td.find_markers(sections, "side")["score"].abs().max() < 4


def test_panels_that_differ_in_genes_order_and_case(three):
    sections = [three[0][:, :340].copy(), three[1][:, ::-1].copy(), three[2][:, 30:].copy()]
    sections[2].var_names = sections[2].var_names.str.upper()
    td.find_domains(sections, 5)
    assert pooled_ari(sections) > 0.95
    assert sections[0].uns["domain"]["modalities"]["rna"]["features"] == 310


def test_staining_differs_and_one_section_has_no_image():
    sections, (coordinates, places) = cohort([layered()] * 3), grid(22)
    deposit = np.hypot(*(places - 0.5).T) < 0.2
    images = [gain * painted(coordinates, 1 + 2 * deposit[:, None], seed=gain) for gain in (1, 9)]
    for one in sections[:2]:
        one.obs["truth"] = np.where(deposit, 4, one.obs["truth"])
    td.find_domains(sections, 5, image=[*images, None], orientation="as-is")
    assert pooled_ari(sections) > 0.98


def test_the_paper_preset_trains_one_model_for_all(simulated):
    sections = [simulated.copy(), simulated[::-1].copy()]
    td.find_domains(sections, 5, preset="paper", graph_steps=60, patch_steps=5, patch_size=16)
    assert ari(sections[0].obs["domain"], sections[1].obs["domain"][::-1]) > 0.99
    assert ari(sections[0].obs["domain"], simulated.obs["true_domain"]) > 0.6


def test_a_batch_column_and_its_clash_with_the_condition(three):
    sections = [one.copy() for one in three]
    for one, slide in zip(sections, "xxy", strict=True):
        one.obs[["slide", "condition"]] = slide, slide.upper()
    td.find_domains(sections, 5, batch="slide")
    assert sections[0].uns["domain"]["n_batches"] == 2
    assert any("coincide" in note for note in sections[0].uns["domain"]["notes"])


def as_cells(adata):
    rng = np.random.default_rng(0)
    cells = counted(rng.random((600, 2)) * 300, np.zeros(600, int), adata.n_vars)
    cells.var_names = adata.var_names
    return cells


def renamed(adata):
    adata.var_names = "ENSG" + adata.var_names
    return adata


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (as_cells, {}, "odd has single cells"),
        (renamed, {}, "share only 0 rna features"),
        (lambda a: a, {"batch": "slide"}, "one value in the column 'slide'"),
        (lambda a: a, {"control": "x"}, "need a condition"),
        (lambda a: a, {"image": ["one.tif"]}, "once for each section"),
    ],
)
def test_what_cannot_go_together_is_named(three, change, settings, message):
    with pytest.raises(td.InputError, match=message):
        td.find_domains({"usual": three[0], "odd": change(three[1].copy())}, 4, **settings)


def test_an_interrupted_cohort_resumes_until_its_counts_change(three, monkeypatch, tmp_path):
    done, image = [], scoring._image

    def logged(reducer, prepared, *rest):
        if prepared.section.name == "3" and "interrupt" not in done:
            done.append("interrupt")
            raise KeyboardInterrupt
        done.append(prepared.section.name)
        return image(reducer, prepared, *rest)

    monkeypatch.setattr(scoring, "_image", logged)
    with pytest.raises(KeyboardInterrupt):
        td.find_domains(three, 5, copy=True, cache=tmp_path)
    resumed = td.find_domains(three, 5, copy=True, cache=tmp_path, progress=Progress())
    assert done == ["1", "2", "interrupt", "3"]
    assert all(
        one.obs["domain"].equals(old.obs["domain"]) for one, old in zip(resumed, three, strict=True)
    )
    resumed[0].X.data[0] += 1
    td.find_domains(resumed, 5, cache=tmp_path)
    assert "1" in done[4:]


@given(st.lists(st.integers(2, 30), min_size=2, max_size=4), st.integers(0, 99))
def test_no_edge_joins_sections_that_overlap(sizes, seed):
    rng, owners = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    edges = joint_graph([neighbour_graph(rng.random((n, 2)), 8) for n in sizes]).adjacency.tocoo()
    assert (owners[edges.row] == owners[edges.col]).all()
    assert len(np.unique(edges.row)) == sum(sizes)


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=9), st.integers(500, 9000))
def test_a_sample_is_shared_out_in_full(sizes, total):
    shares = np.array(sample_sizes(sizes, total))
    assert min(total, sum(sizes)) - len(sizes) < shares.sum() <= total
    assert (shares == np.minimum(sizes, shares.max())).all()


def test_real_cortex_from_two_donors_and_two_panels(data):
    folders = [data / "dlpfc/151673", data / "dlpfc_panel/151507"]
    sections = [td.read(folder) for folder in folders]
    td.find_domains(sections, 7)
    for one, folder in zip(sections, folders, strict=True):
        one.obs["truth"] = pd.read_csv(folder / "annotation.csv", index_col=0)["annotation"]
    assert pooled_ari([one[one.obs["truth"].notna()] for one in sections]) > 0.42
