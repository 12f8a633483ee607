import anndata
import numpy as np
import pandas as pd
import pytest
from builders import ari, counted, grid, labels, painted, write_h5, write_space_ranger
from scipy.spatial import KDTree
from sklearn.metrics import f1_score

import tissuedomains as td

COORDINATES, PLACES = grid(34)
X, Y = PLACES.T
LAYERS = (Y * 4).astype(int)
TOP, LEFT = (Y < 0.5).astype(int), (X < 0.4).astype(int)
QUARTERS = 2 * TOP + LEFT


def stains(*channels):
    return painted(COORDINATES, np.column_stack(channels).astype(float), 0.5)


def measured(assay, groups, seed=1):
    rng = np.random.default_rng(seed)
    if assay == "chromatin":
        data = counted(COORDINATES, groups, 900, 500, seed)
        data.var_names = [f"chr1:{start}-{start + 500}" for start in range(1000, 901000, 1000)]
        return data
    data = counted(COORDINATES, groups, 30, 3000, seed)
    if assay == "protein":
        data.var["feature_types"] = "Antibody Capture"
    else:
        data.X = data.X.toarray() * rng.lognormal(0, 0.2, data.shape) * 1e-3
        data.var_names = [f"{mass:.4f}" for mass in rng.uniform(100, 900, 30)]
    return data


@pytest.mark.parametrize("assay", ["protein", "chromatin", "metabolite"])
def test_each_assay_works_alone_and_is_recognised(assay):
    found = td.find_domains(measured(assay, LAYERS), 4, copy=True)
    assert found.uns["domain"]["modalities"][assay]["assay"] == assay
    assert ari(found.obs["domain"], LAYERS) > 0.9


def test_two_modalities_that_each_show_half_of_the_domains():
    adata = counted(COORDINATES, TOP)
    td.find_domains(adata, 4, modalities={"protein": measured("protein", LEFT)})
    assert ari(adata.obs["domain"], QUARTERS) > 0.9
    assert (adata.uns["domain"]["modality_shares"] > 0.2).all(axis=None)


def test_antibody_rows_of_a_matrix_equal_their_own_file(tmp_path):
    genes, proteins = counted(COORDINATES, TOP), measured("protein", LEFT)
    genes.var["feature_types"], proteins.var_names = "Gene Expression", "CD" + proteins.var_names
    both = anndata.concat([genes, proteins], axis=1)
    both.obsm["spatial"] = COORDINATES
    together = labels(td.read(write_space_ranger(both, tmp_path / "run")), 4)
    write_h5(proteins, tmp_path / "p.h5")
    proteins.to_df()[::-1].to_csv(tmp_path / "p.csv")
    proteins.to_df().T.to_csv(tmp_path / "p.tsv", sep="\t")
    proteins.write_h5ad(tmp_path / "p.h5ad")
    for name in ("p.h5", "p.csv", "p.tsv", "p.h5ad"):
        assert (labels(genes, 4, modalities={"protein": tmp_path / name}) == together).all()


def test_precomputed_types_proportions_and_embeddings(tmp_path):
    rng = np.random.default_rng(0)
    adata = counted(COORDINATES, TOP)
    is_neuron = rng.random(len(X)) < np.where(LEFT, 0.95, 0.05)
    adata.obs["type"] = np.where(is_neuron, "neuron", rng.choice(["glia", "immune"], len(X)))
    adata.obsm["latent"] = rng.normal(size=(len(X), 6)) + 3 * LEFT[:, None] * [1, -1, 0, 0, 0, 0]
    mixes = np.array([rng.dirichlet([8, 2, 2] if left else [2, 8, 2]) for left in LEFT])
    pd.DataFrame(mixes, adata.obs_names, list("abc")).to_csv(
        tmp_path / "m.csv", sep=";", decimal=","
    )
    for source in ("obs:type", "obsm:latent", tmp_path / "m.csv", adata.obsm["latent"]):
        assert ari(labels(adata, 4, modalities={"extra": source}), QUARTERS) > 0.85
    alone = anndata.AnnData(obs=adata.obs, obsm=dict(adata.obsm))
    assert ari(labels(alone, 2, modalities={"latent": "obsm:latent"}), LEFT) > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_modality_of_noise_changes_nothing(seed):
    adata = counted(COORDINATES, LAYERS, depth=150)
    noise = np.random.default_rng(seed).normal(size=(len(X), 40))
    image = painted(COORDINATES, noise[:, :3], 1.0, seed)
    assert (labels(adata, 4, modalities={"noise": noise}, image=image) == labels(adata, 4)).all()


@pytest.mark.parametrize("layers", [LAYERS, 0 * LAYERS], ids=["layers", "no structure"])
def test_a_region_that_only_one_stain_shows(layers):
    region = np.hypot(X - 0.6, Y - 0.45) < 0.2
    truth = np.where(region, 9, layers)
    adata = counted(COORDINATES, layers)
    td.find_domains(adata, len(set(truth)), image=stains(0 * X, region, 0 * X, 0 * X, 0 * X))
    assert ari(adata.obs["domain"], truth) > 0.9
    found = adata.obs["domain"][region].mode()[0]
    assert adata.uns["domain"]["modality_shares"].loc[found, "image"] > 0.6


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("radii", [(1, 12, 21), (1,)], ids=["one to three wide", "single spots"])
def test_small_plaques_survive_and_so_do_the_layers(seed, radii):
    rng = np.random.default_rng(seed)
    centres = COORDINATES[rng.choice(len(X), 24, replace=False)]
    centres += np.resize(np.array(radii) == 12, 24)[:, None] * [10, 0]
    plaque = np.zeros(len(X), bool)
    for spots in KDTree(COORDINATES).query_ball_point(centres, np.resize(radii, 24)):
        plaque[spots] = True
    adata = counted(COORDINATES, LAYERS)
    td.find_domains(adata, 5, image=stains(plaque, 0 * X), seed=seed)
    found = adata.obs["domain"]
    assert adata.obs["domain_confidence"][plaque].median() > 0.55
    assert f1_score(plaque, found == found[plaque].mode()[0]) > 0.8
    assert ari(found[~plaque], LAYERS[~plaque]) > 0.9


def test_channels_choose_the_stain():
    adata, image = counted(COORDINATES, 0 * TOP), stains(TOP, LEFT)
    assert ari(labels(adata, 2, image=image, channels="1"), TOP) > 0.95
    assert ari(labels(adata, 2, image=image, channels=["channel 2"]), LEFT) > 0.95


def test_enhancement_finds_a_stain_too_sparse_to_move_the_mean():
    adata = counted(COORDINATES, 0 * TOP)
    image = stains(0 * X)
    specks = painted(COORDINATES, LEFT, 0) * np.random.default_rng(1).random(image.shape) > 0.99
    image = np.where(specks, 4.5, image)
    assert ari(labels(adata, 2, image=image, enhance="1", enhance_threshold=5), LEFT) > 0.85


def test_space_rangers_fluorescence_table_is_used(tmp_path):
    adata = counted(COORDINATES, TOP)
    folder = write_space_ranger(adata, tmp_path / "run")
    noise = np.random.default_rng(0).normal(0, 30, (2, len(X)))
    table = {"in_tissue": 1, "DAPI_mean": 500 + noise[0], "DAPI_stdev": 9}
    table |= {"CD3_mean": 400 + 300 * LEFT + noise[1], "CD3_stdev": 9}
    path = folder / "spatial/barcode_fluorescence_intensity.csv"
    pd.DataFrame(table, adata.obs_names).rename_axis("barcode").to_csv(path)
    assert ari(labels(td.read(folder), 4), QUARTERS) > 0.9
    assert ari(labels(td.read(folder), 2, channels="dapi"), TOP) > 0.9


@pytest.mark.parametrize("preset", [{}, {"preset": "paper", "graph_steps": 40}])
def test_a_weight_decides_which_modality_wins(preset):
    adata, added = counted(COORDINATES, TOP), {"protein": measured("protein", LEFT)}
    for weights, truth in (({"protein": 0.01}, TOP), ({"rna": 0.001}, LEFT), ({"rna": 0}, LEFT)):
        assert ari(labels(adata, 2, modalities=added, weights=weights, **preset), truth) > 0.8


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (30, 5)),
        ({"components": {"RNA": 12, "protein": 9}}, (12, 9)),
        ({"gene_share": 0.7}, (25, 10)),
        ({"variance_fraction": {"protein": 1e-3}}, (30, 1)),
        ({"weights": {"protein": 6}}, (18, 18)),
    ],
)
def test_the_papers_controls_set_the_components(settings, expected):
    adata, added = counted(COORDINATES, TOP), {"protein": measured("protein", LEFT)}
    td.find_domains(adata, 2, preset="paper", graph_steps=2, modalities=added, **settings)
    facts = adata.uns["domain"]["modalities"]
    assert (facts["rna"]["components"], facts["protein"]["components"]) == expected


def test_spots_that_lack_one_modality_are_still_labelled():
    adata = counted(COORDINATES, LAYERS)
    found = labels(adata, 4, modalities={"protein": measured("protein", LAYERS)[X < 0.5]})
    assert ari(found, LAYERS) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"modalities": {"a": "obs:missing"}}, "obs has no 'missing'"),
        ({"modalities": {"a": np.zeros((5, 2))}}, "needs .* rows"),
        ({"modalities": {"a": pd.DataFrame({"v": [1.5, 2]}, ["p", "q"])}}, "No barcode"),
        ({"modalities": {"a": np.column_stack([X, np.where(LEFT, np.nan, 1)])}}, "missing or inf"),
        ({"modalities": {"rna": PLACES}}, "already"),
        ({"modalities": {"a/b": PLACES}}, "cannot name"),
        ({"weights": {"protein": 2}}, "No modality is called 'protein'"),
        ({"weights": {"rna": 0}}, "no modality"),
        ({"channels": "DAPI"}, "need an image"),
    ],
)
def test_a_bad_modality_names_the_cause(arguments, message):
    with pytest.raises(td.InputError, match=message):
        labels(counted(COORDINATES, TOP), 2, **arguments)
