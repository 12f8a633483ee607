"""The networks here have random weights, so nothing is downloaded except for the real data."""

import json

import anndata
import huggingface_hub
import numpy as np
import pandas as pd
import pytest
import timm
import torch
from builders import ari, command, labels, write_space_ranger
from PIL import Image
from safetensors.torch import save_file
from scipy import ndimage

import tissuedomains as td
from tissuedomains.core import cache
from tissuedomains.embedding.network import Network
from tissuedomains.embedding.registry import locate_model

TEXTURES = (0.6, 1.5, 4.0)


def save_network(folder, architecture, seed=0, **options):
    folder.mkdir(exist_ok=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        model = timm.create_model(architecture, **options)
    save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "model_args": options}
    (folder / "config.json").write_text(json.dumps(config))
    return model.eval()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    save_network(folder, "test_resnet")
    return str(folder)


@pytest.fixture(scope="module")
def slide():
    """Three bands of one colour and contrast that differ only in their grain, on glass."""
    noise = np.random.default_rng(0).normal(size=(600, 900))
    bands = [ndimage.gaussian_filter(noise[:, :300], grain) for grain in TEXTURES]
    grey = np.hstack([band / band.std() for band in bands])
    tissue = (np.array([190, 110, 170]) + 25 * grey[..., None]).clip(0, 255)
    return np.pad(tissue, ((80, 80), (80, 80), (0, 0)), constant_values=240).astype(np.uint8)


def band(adata):
    return ((adata.obsm["spatial"][:, 0] - 80) // 300).clip(0, 2)


def regions(slide, model, count=3, **settings):
    adata = td.tile_slide(slide, microns_per_pixel=2, pitch=80)
    settings = {"model": model, "microns_per_pixel": 2, "window": 100} | settings
    td.find_regions(adata, count, image=slide, **settings)
    return adata


def test_a_grid_covers_the_tissue_alone(slide):
    places = td.tile_slide(slide, microns_per_pixel=2, pitch=80).obsm["spatial"]
    assert len(places) == pytest.approx(600 * 900 / 40**2, rel=0.1)
    assert (places >= 75).all()
    assert (places <= [985, 685]).all()
    assert td.tile_slide(slide[80:-80, 80:-80], microns_per_pixel=2).n_obs == 12 * 18


@pytest.mark.parametrize("method", ["consensus", "gmm", "kmeans", "spectral"])
def test_a_network_finds_textures_with_every_clustering(slide, model, method):
    adata = regions(slide, model, region_clustering=method)
    assert ari(adata.obs["region"], band(adata)) > 0.7


def test_the_paper_preset_and_its_rule_for_the_count(slide, model):
    adata = regions(slide, f"{model}@2", "auto", preset="paper")
    scores = adata.uns["region"]["count_scores"]
    good = [int(count) for count, score in scores.items() if score >= 0.9 * max(scores.values())]
    assert list(scores) == list("45678")
    assert adata.obs["region"].nunique() == max(good)
    assert adata.obsm["X_region"].shape[1] == 10
    assert pd.crosstab(adata.obs["region"], band(adata)).max(axis=1).sum() > 0.85 * adata.n_obs


def test_patch_features_are_the_networks_penultimate_layer(slide, tmp_path):
    network = save_network(tmp_path, "test_resnet")
    adata = regions(
        slide, f"test_resnet={tmp_path}/model.safetensors", extraction="patches", window=128
    )
    x, y = np.rint(adata.obsm["spatial"][40] + 0.5).astype(int)
    patch = (slide[y - 32 : y + 32, x - 32 : x + 32] / 255 - [0.485, 0.456, 0.406]) / [
        0.229,
        0.224,
        0.225,
    ]
    with torch.no_grad():
        maps = network.forward_features(torch.tensor(patch).float().permute(2, 0, 1)[None])
        expected = network.forward_head(maps, pre_logits=True)[0]
    np.testing.assert_allclose(adata.obsm["region_features"][40], expected, rtol=1e-3, atol=1e-5)


def test_the_colour_baseline_is_the_mean_and_spread_of_a_square(slide):
    adata = td.tile_slide(slide, microns_per_pixel=4, pitch=160)
    td.find_regions(adata, 2, image=slide, model="colour", microns_per_pixel=4)
    x, y = np.rint(adata.obsm["spatial"][97]).astype(int)
    square = slide[y - 12 : y + 13, x - 12 : x + 13].reshape(-1, 3) / 255
    expected = np.hstack([square.mean(axis=0), square.std(axis=0)])
    np.testing.assert_allclose(adata.obsm["region_colour"][97], expected, atol=0.01)


def test_vision_transformers_from_timm_and_transformers(slide, tmp_path):
    from transformers import ViTConfig, ViTModel

    save_network(tmp_path / "timm", "vit_tiny_patch16_224", depth=2)
    size = {"hidden_size": 24, "intermediate_size": 32, "num_attention_heads": 2}
    original = ViTModel(ViTConfig(num_hidden_layers=2, **size)).eval()
    original.save_pretrained(tmp_path / "hf")
    pictures = np.full((1, 3, 224, 224), [[[0.485]], [[0.456]], [[0.406]]], np.float32)
    found = Network(locate_model(str(tmp_path / "hf")), "cpu").penultimate(pictures)
    expected = original(torch.zeros(1, 3, 224, 224)).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(found, expected, atol=1e-4)
    adata = regions(slide, [tmp_path / "timm", tmp_path / "hf"])
    assert adata.obsm["region_features"].shape[1] == 3 * 2 * (192 + 24)


def test_features_are_reused_only_while_nothing_changes(slide, tmp_path, monkeypatch):
    loads, build = [], Network.__init__
    monkeypatch.setattr(Network, "__init__", lambda *given: loads.append(build(*given)))
    save_network(tmp_path, "test_resnet")
    small, retouched = slide[:400, :400], slide[:400, :400].copy()
    retouched[5, 5] = 0
    first = regions(small, tmp_path, 2)
    again = regions(small, tmp_path, 3, seed=1)
    assert len(loads) == 1
    assert (first.obsm["region_features"] == again.obsm["region_features"]).all()
    regions(retouched, tmp_path, 2)
    regions(small, tmp_path, 2, window=120)
    regions(small, tmp_path, 2, microns_per_pixel=2.1)
    regions(small, tmp_path, 2, cache=False)
    save_network(tmp_path, "test_resnet", seed=1)
    regions(small, tmp_path, 2)
    assert len(loads) == 6


def test_the_cache_is_bounded_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 20_000)
    store = cache.Cache(tmp_path)
    (tmp_path / "mine.npz").write_bytes(bytes(50_000))
    for key in "abcd":
        store.fetch(lambda key=key: key, lambda: {"x": np.zeros(1000)})
    assert len(list(tmp_path.iterdir())) == 3
    (tmp_path / f"d{cache.SUFFIX}").write_bytes(b"PK\x03\x04")
    assert store.fetch(lambda: "d", lambda: {"x": np.ones(1)})["x"] == 1


def test_run_can_use_a_network_as_its_image(slide, model):
    adata = td.tile_slide(slide, microns_per_pixel=2, pitch=80)
    counts = anndata.AnnData(
        np.random.default_rng(0).poisson(5.0, (adata.n_obs, 50)), obsm=dict(adata.obsm)
    )
    found = labels(counts, 3, image=slide, model=model, microns_per_pixel=2, window=100)
    assert ari(found, band(adata)) > 0.7


def test_the_command_writes_every_result(simulated, model, tmp_path):
    source, out = write_space_ranger(simulated, tmp_path / "in"), tmp_path / "out"
    simulated.obs["true_domain"].to_csv(tmp_path / "truth.csv")
    options = ["--model", model, "--window", 200, "--factors", 6, "--regions", 3, "--compare"]
    options += ["--figures", "png"]
    labels_file = ["--annotation", tmp_path / "truth.csv", "--drop-label", "Layer 5"]
    result = command(
        "morphology", source, "-o", out, *options, *labels_file, "--merge-label", "layer 2=layer 1"
    )
    assert result.exit_code == 0, result.stderr
    pictures = ["regions", "patches", "morphology", "dice", "factors", "factor_genes"]
    assert {path.stem for path in out.glob("figures/*.png")} > {
        *pictures,
        "gene_prediction",
        "comparison",
    }
    assert list(pd.read_csv(out / "regions.csv")) == [
        "barcode",
        "sample",
        "x",
        "y",
        "region",
        "confidence",
    ]
    dice = pd.read_csv(out / "tables/dice.csv", index_col=0)
    assert list(dice.index) == ["deposit", "layer 1", "layer 3", "layer 4"]
    assert dice.loc["deposit"].max() > 0.8
    assert len(pd.read_csv(out / "tables/comparison.csv")) == 8
    assert anndata.read_h5ad(out / "result.h5ad").uns["region"]["factor_matrix"].shape == (3, 6)
    assert (
        command("recut", out, "--domains", 2, "-o", tmp_path / "two", "--labels-only").exit_code
        == 0
    )
    assert pd.read_csv(tmp_path / "two/regions.csv")["region"].nunique() == 2


def test_several_slides_share_their_regions(slide, model, tmp_path):
    paths = [tmp_path / name / "slide.png" for name in ("a", "b")]
    for path, pixels in zip(
        paths, (slide, slide[:, ::-1] - np.uint8(15) * (slide[:, ::-1] > 15)), strict=True
    ):
        path.parent.mkdir()
        Image.fromarray(pixels).save(path)
    options = ["--model", model, "--window", 100, "--microns-per-pixel", 2, "--regions", 3]
    command("morphology", *paths, "-o", tmp_path / "first", *options, "--figures", "png")
    (tmp_path / "names.csv").write_text("region,name\n1,fine\n")
    command(
        "rename",
        tmp_path / "first",
        tmp_path / "names.csv",
        "-o",
        tmp_path / "out",
        "--figures",
        "png",
    )
    table = pd.read_csv(tmp_path / "out/regions.csv")
    assert set(table["region"]) == {"fine", "2", "3"}
    assert (tmp_path / "out/figures/regions.png").is_file()
    assert table["sample"].unique().tolist() == ["a", "b"]
    bands = ((table["x"].where(table["sample"] == "a", 1059 - table["x"]) - 80) // 300).clip(0, 2)
    assert ari(table["region"], bands) > 0.7


def test_bad_input_names_the_cause(slide, model, section, tmp_path):
    glass = np.random.default_rng(0).normal(238, 3, slide.shape).astype(np.uint8)
    spots = anndata.AnnData(obs=section.obs, obsm=dict(section.obsm))
    attempts = {
        "needs an image": lambda: td.find_regions(spots, model=model),
        "scale of the image is unknown": lambda: td.find_regions(
            spots, image=slide, orientation="as-is"
        ),
        "Give --microns-per-pixel": lambda: td.tile_slide(slide),
        "No tissue": lambda: td.tile_slide(glass, microns_per_pixel=2),
        "shows no tissue": lambda: td.find_regions(spots, image=glass, microns_per_pixel=2),
        "span": lambda: td.find_regions(section, microns_per_pixel=5000),
        "not a safetensors": lambda: regions(slide, f"resnet18={__file__}"),
        "network's weights": lambda: regions(slide, f"resnet18={model}"),
        "no architecture": lambda: regions(slide, f"resnet19={model}"),
    }
    for message, attempt in attempts.items():
        with pytest.raises(td.InputError, match=message):
            attempt()


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (huggingface_hub.errors.GatedRepoError, "hf auth login"),
        (huggingface_hub.errors.RepositoryNotFoundError, "Check the name"),
        (huggingface_hub.errors.LocalEntryNotFoundError, "connection"),
    ],
)
def test_a_model_that_cannot_be_fetched_says_what_to_do(monkeypatch, failure, message):
    def download(*_):
        raise failure.__new__(failure)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    with pytest.raises(td.InputError, match=message):
        locate_model("somebody/network")


def test_the_default_network_finds_a_real_prostate_cancer(data):
    folder = data / "prostate/P3.3"
    adata = td.read(folder / "spots.csv")
    td.find_regions(adata, 2, image=folder / "image.jpg", pitch=200)
    truth = pd.read_csv(folder / "annotation.csv", index_col=0)["annotation"]
    assert ari(adata.obs["region"][truth.index], truth) > 0.35
    with Image.open(folder / "image.jpg") as scan, pytest.raises(td.InputError, match="mirrored"):
        td.find_regions(adata, 2, image=np.asarray(scan)[::-1], pitch=200)
