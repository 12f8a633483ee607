import random
import subprocess
import sys
from itertools import pairwise

import anndata
import matplotlib
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from builders import ari, counted, grid, labels
from hypothesis import example, given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import sparse
from sklearn.metrics import roc_auc_score

import tissuedomains as td
from tissuedomains.clustering import partition
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.clustering.ordering import Layout, overlaid
from tissuedomains.spatial.graph import neighbour_graph

QUICK_PAPER = {"preset": "paper", "graph_steps": 150, "patch_steps": 30}


@pytest.fixture(scope="module")
def fitted(simulated):
    return td.find_domains(simulated, 6, copy=True)


@pytest.fixture(scope="module")
def rna_labels(simulated):
    return labels(simulated, 5, use_image=False)


def test_the_default_needs_the_image_to_find_the_deposit(fitted, simulated):
    truth = simulated.obs["true_domain"]
    assert ari(fitted.obs["domain"], truth) > 0.9
    assert ari(labels(simulated, 6, use_image=False), truth) < 0.88


def test_the_paper_preset_finds_the_layers_and_repeats(section):
    first, second = (labels(section, 6, seed=3, **QUICK_PAPER) for _ in range(2))
    assert ari(first, section.obs["true_domain"]) > 0.7
    assert (first == second).all()


def test_only_the_documented_fields_change(fitted, section):
    assert td.find_domains(section, 6, key_added="k") is None
    assert set(section.obs) - {"true_domain"} == {"k", "k_confidence"}
    assert set(section.obsm) == {"spatial", "X_k", "k_probabilities", "k_components", "k_votes"}
    assert (section.X != fitted.X).nnz == 0
    assert (section.obs["k"] == fitted.obs["domain"]).all()
    assert section.uns["k"]["settings"]["n_domains"] == 6


@pytest.mark.parametrize("preset", [{}, QUICK_PAPER | {"graph_steps": 2, "patch_steps": 2}])
def test_global_state_is_untouched(section, preset, tmp_path):
    def state():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),  # noqa: NPY002
            np.geterr(),
            torch.get_rng_state().tolist(),
            torch.get_num_threads(),
            np.float32(1e-40) * np.float32(1) > 0,
            [pool["num_threads"] for pool in threadpoolctl.threadpool_info()],
            dict(matplotlib.rcParams),
            pyplot.get_fignums(),
        )

    before = state()
    td.find_domains(section, 4, **preset)
    td.pl.domains(section, save=tmp_path / "a.png")
    assert state() == before


def test_the_default_loads_no_heavy_library():
    script = (
        "import sys, tissuedomains as td; td.find_domains(td.simulate(side=12), 3);"
        "print(*{'torch', 'sklearn', 'scanpy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@settings(max_examples=6)
@given(st.integers(1, 999), st.floats(0, 6.28), st.floats(1e-3, 1e3))
def test_order_direction_scale_and_seed_do_not_matter(simulated, rna_labels, seed, angle, scale):
    moved = simulated[np.random.default_rng(seed).permutation(simulated.n_obs)].copy()
    turn = np.array([[np.cos(angle), np.sin(angle)], [np.sin(angle), -np.cos(angle)]])
    moved.obsm["spatial"] = moved.obsm["spatial"] @ turn * scale + 1e4
    found = labels(moved, 5, use_image=False, seed=seed)
    assert ari(found[simulated.obs_names], rna_labels) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_layers_are_numbered_from_the_top_whatever_the_seed(seed):
    coordinates, places = grid()
    layers = (places[:, 1] * 6).astype(int)
    assert (labels(counted(coordinates, layers), 6, seed=seed).cat.codes == layers).mean() > 0.95


def test_layers_one_spot_thick():
    coordinates = np.mgrid[:24, :24].reshape(2, -1).T.astype(float)
    layers = np.repeat([0, 1, 2, 3, 4], [7, 1, 8, 1, 7])[coordinates[:, 0].astype(int)]
    assert ari(labels(counted(coordinates, layers, depth=3000), 5), layers) > 0.9


def test_regions_that_differ_only_in_their_mix_of_cells():
    rng = np.random.default_rng(0)
    coordinates = rng.random((4000, 2))
    regions = (coordinates[:, 0] * 3).astype(int)
    types = np.where(rng.random(4000) < 0.45, regions, rng.integers(5, size=4000))
    assert ari(labels(counted(coordinates, types, 60, 200), 3), regions) > 0.8


def test_a_depth_gradient_across_the_layers_makes_no_domain():
    coordinates, places = grid()
    layers = (places[:, 1] * 4).astype(int)
    adata = counted(coordinates, layers, depth=2000)
    kept = 0.05 * 20 ** places[:, :1]
    adata.X = np.random.default_rng(0).binomial(adata.X.toarray().astype(int), kept)
    assert ari(labels(adata, 4), layers) > 0.85


def test_the_contrast_finds_layers_too_faint_for_single_spots():
    rng = np.random.default_rng(0)
    coordinates, places = grid(50)
    layers = (places[:, 1] * 3).astype(int)
    adata = counted(coordinates, layers, n_genes=1500)
    adata.X = rng.poisson(0.3 * rng.lognormal(0, 0.048, (3, 1500))[layers])
    assert ari(labels(adata, 3), layers) > 0.85
    assert ari(labels(adata, 3, contrast_weight=0), layers) < 0.7


@pytest.mark.parametrize("side", [15, 42])
def test_neither_genes_nor_axes_are_chosen_so_that_noise_looks_spatial(side):
    coordinates, _ = grid(side)
    adata = counted(coordinates, np.zeros(len(coordinates), int), n_genes=3000)
    td.find_domains(adata, 2, n_genes=600)
    assert any("no spatial structure" in note for note in adata.uns["domain"]["notes"])


@pytest.mark.parametrize("sign", [1, -1])
def test_domains_that_form_no_chain_are_numbered_from_the_top_too(sign):
    coordinates, places = grid(24)
    blocks = (places[:, 1] * 2).astype(int) * 2 + (places[:, 0] * 2).astype(int)
    leading = sign * np.array([0, 1, 4, 5])[blocks, None]
    graph, members = neighbour_graph(coordinates, 8), one_hot(blocks, 4)
    assert Layout.of(members, overlaid([coordinates]), graph, leading).ranks().tolist() == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("count", [2, 3, 5, 8])
def test_auto_finds_a_clear_count(count):
    coordinates, places = grid(36)
    adata = counted(coordinates, (places[:, 1] * count).astype(int))
    td.find_domains(adata)
    scores = adata.uns["domain"]["count_scores"]
    assert adata.obs["domain"].nunique() == int(max(scores, key=scores.get)) == count
    assert (adata.obs["domain"] == labels(adata, count)).all()


def test_the_papers_auto_takes_the_best_silhouette():
    coordinates, places = grid(24)
    adata = counted(coordinates, (places[:, 1] * 3).astype(int))
    assert labels(adata, "auto", n_starts=4, **QUICK_PAPER).nunique() == 3


def test_wrong_spots_have_low_confidence():
    coordinates, places = grid(40)
    layers = (places[:, 1] * 4).astype(int)
    adata = td.find_domains(counted(coordinates, layers, depth=25), 4, copy=True)
    is_right = adata.obs["domain"].cat.codes == layers
    assert roc_auc_score(is_right, adata.obs["domain_confidence"]) > 0.8


def test_recut_nests_in_both_directions(fitted):
    cuts = [td.recut(fitted, count, copy=True).obs["domain"] for count in range(1, 11)]
    for count, (coarse, fine) in enumerate(pairwise(cuts), start=1):
        assert coarse.nunique() == count
        assert (coarse.groupby(fine, observed=True).nunique() == 1).all()
    assert (cuts[5] == fitted.obs["domain"]).all()


def test_splitting_one_domain_finds_its_layers_and_leaves_the_rest(simulated):
    adata = td.find_domains(simulated, 4, use_image=False, copy=True)
    before, truth = adata.obs["domain"].astype(str), simulated.obs["true_domain"]
    joined = pd.crosstab(before, truth).apply(lambda row: row.nlargest(2).min(), axis=1).idxmax()
    td.recut(adata, split=joined, key_added="finer")
    after = adata.obs["finer"].astype(str)
    assert (after == before)[before != joined].all()
    assert ari(after, truth) > ari(before, truth) + 0.1


def test_a_fit_on_a_sample_labels_every_spot(simulated, monkeypatch):
    monkeypatch.setattr(partition, "FIT_SAMPLE", 400)
    assert ari(labels(simulated, 6), simulated.obs["true_domain"]) > 0.85


def normalised(adata, log):
    values = adata.X.toarray()
    values = values / values.sum(axis=1, keepdims=True) * 1e4
    return np.log1p(values) if log else values


def with_layer(adata):
    adata.layers["counts"], adata.X = adata.X, normalised(adata, True) - 1
    return adata


def with_raw(adata):
    adata.raw = adata.copy()
    adata.X = normalised(adata, True)
    return adata[:, :50].copy()


def with_matrix(change):
    def changed(adata):
        adata.X = change(adata)
        return adata

    return changed


@pytest.mark.parametrize(
    "change",
    [
        with_matrix(lambda a: a.X.toarray().astype(np.uint16)),
        with_matrix(lambda a: sparse.csc_matrix(a.X, dtype=np.int64)),
        with_matrix(lambda a: normalised(a, False)),
        with_matrix(lambda a: normalised(a, True)),
        with_layer,
        with_raw,
        lambda a: a[:, :],
    ],
)
def test_counts_are_found_however_they_are_kept(section, rna_labels, change):
    assert ari(labels(change(section), 5, use_image=False), rna_labels) > 0.995


def test_a_backed_file(section, rna_labels, tmp_path):
    section.write_h5ad(tmp_path / "a.h5ad")
    backed = anndata.read_h5ad(tmp_path / "a.h5ad", backed="r")
    td.find_domains(backed, 5, use_image=False)
    assert (backed.obs["domain"] == rna_labels).all()
    backed.file.close()


def test_unusable_spots_keep_their_rows_without_a_label(section):
    section.X = section.X.toarray()
    section.X[0] = 0
    section.obsm["spatial"][1] = np.nan
    section.obs["in_tissue"] = np.arange(section.n_obs) != 2
    found = labels(section, 6)
    assert found.isna().to_numpy().nonzero()[0].tolist() == [0, 1, 2]


@example(9, 2, 9, 11)
@example(7, 2, 7, 1)
@settings(max_examples=8)
@given(st.integers(3, 14), st.integers(1, 14), st.integers(1, 9), st.integers(0, 99))
def test_tiny_sections_get_the_count_asked_for(n_spots, count, n_genes, seed):
    rng = np.random.default_rng(seed)
    adata = anndata.AnnData(1 + rng.poisson(500, (n_spots, n_genes + 1)).astype(np.float32))
    adata.obsm["spatial"] = rng.random((n_spots, 2))
    assert labels(adata, min(count, n_spots), n_starts=1).nunique() == min(count, n_spots)


def spoil(**fields):
    def spoiled(adata):
        for name, value in fields.items():
            setattr(adata, name, value(adata))
        return adata

    return spoiled


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (spoil(obsm=lambda a: {}), "no coordinates"),
        (spoil(obsm=lambda a: {"spatial": np.ones((a.n_obs, 2))}), "same coordinates"),
        (spoil(X=lambda a: None), "no counts"),
        (spoil(X=lambda a: a.X * 0), "no counts"),
        (spoil(X=lambda a: np.ones(a.shape), uns=lambda a: {}), "same values"),
        (spoil(X=lambda a: a.X.toarray() - 0.5), "negative"),
        (spoil(X=lambda a: a.X * np.nan), "missing or infinite"),
        (lambda a: a[:4].copy(), "Only 4 spots"),
    ],
)
def test_bad_input_names_the_cause_and_writes_nothing(section, change, message):
    adata = change(section)
    with pytest.raises(td.InputError, match=message):
        td.find_domains(adata, 5)
    assert "domain" not in adata.obs


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_domains": 0}, "number of domains"),
        ({"n_domains": 2.5}, "number of domains"),
        ({"preset": "best"}, "no preset"),
        ({"n_neighbors": 4}, "Did you mean 'n_neighbours'"),
        ({"vote": -1}, "whole number"),
        ({"clip": float("nan")}, "clip must be"),
        ({"device": "tpu"}, "one of"),
        ({"patch_size": 50}, "multiple of 4"),
        ({"key_added": "spatial", "n_domains": 2}, "cannot name"),
    ],
)
def test_impossible_settings_are_refused(simulated, arguments, message):
    with pytest.raises(td.InputError, match=message):
        td.find_domains(simulated, **arguments)


def test_real_cortex(data):
    adata = td.read(data / "dlpfc/151673")
    truth = pd.read_csv(data / "dlpfc/151673/annotation.csv", index_col=0)["annotation"]
    assert ari(labels(adata, 7)[truth.index], truth) > 0.55
