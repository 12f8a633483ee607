"""Networks with random weights in their makers' layouts, against their makers' own loading."""

import json
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.embedding import network as running
from tissuedomains.embedding import tiling
from tissuedomains.embedding.backbones import load_backbone
from tissuedomains.embedding.network import Network
from tissuedomains.embedding.registry import IMAGENET_MEAN, IMAGENET_SD, locate_model
from tissuedomains.embedding.resnet import ResNet18
from tissuedomains.images.plain import array_slide

SMALL_VIT = {"depth": 2, "embed_dim": 24, "num_heads": 2}
SMALL_TRANSFORMER = {"hidden_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The folder that stands in for every repository."""

    def download(_, file):
        if not (tmp_path / file).exists():
            missing = huggingface_hub.errors.RemoteEntryNotFoundError
            raise missing.__new__(missing)
        return tmp_path / file

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    return tmp_path


def unsettled(model):
    """Starting values such as ones and zeros would hide a weight that is not loaded."""
    for values in model.state_dict().values():
        if values.ndim == 1:
            values.uniform_(0.5, 1)
    return model.eval().requires_grad_(False)


def pictures(side, count=2):
    return np.random.default_rng(0).random((count, 3, side, side), np.float32)


def normalised(batch, mean, sd):
    mean, sd = (np.reshape(values, (-1, 1, 1)) for values in (mean, sd))
    return torch.tensor((batch - mean) / sd).float()


def check(request, side, expected):
    network = Network(locate_model(str(request)), "cpu")
    assert network.tile == side
    np.testing.assert_allclose(network.penultimate(pictures(side)), expected, atol=1e-4)
    assert network.stages(pictures(side), 3).shape == (2, 3, 3, sum(network.stage_widths()))


@pytest.mark.parametrize(
    ("name", "architecture", "mean", "sd"),
    [
        ("MahmoodLab/UNI", "vit_large_patch16_224", IMAGENET_MEAN, IMAGENET_SD),
        (
            "bioptimus/H-optimus-0",
            "vit_giant_patch14_reg4_dinov2",
            (0.707223, 0.578729, 0.703617),
            (0.211883, 0.230117, 0.177517),
        ),
    ],
)
def test_pathology_networks_load_from_a_bin_file(hub, name, architecture, mean, sd):
    options = {"img_size": 224, "init_values": 1e-5, "num_classes": 0}
    model = unsettled(timm.create_model(architecture, **options, **SMALL_VIT))
    torch.save(model.state_dict(), hub / "pytorch_model.bin")
    trained = {"input_size": [3, 224, 224], "mean": mean, "std": sd}
    config = {"architecture": architecture, "model_args": SMALL_VIT, "pretrained_cfg": trained}
    (hub / "config.json").write_text(json.dumps(config))
    for request in (name, hub, f"{name}={hub}"):
        check(request, 224, model(normalised(pictures(224), mean, sd)))


def test_midnight_joins_its_class_token_and_its_mean_patch(hub):
    config = transformers.Dinov2Config(image_size=518, use_swiglu_ffn=True, **SMALL_TRANSFORMER)
    model = unsettled(transformers.Dinov2Model(config))
    model.save_pretrained(hub)
    tokens = model(normalised(pictures(224), 0.5, 0.5)).last_hidden_state
    check("kaiko-ai/midnight", 224, torch.hstack([tokens[:, 0], tokens[:, 1:].mean(dim=1)]))


@pytest.mark.parametrize(
    ("stated", "mean", "sd"),
    [
        (None, IMAGENET_MEAN, IMAGENET_SD),
        ({"size": 96, "image_mean": 0.5, "image_std": 0.25}, 0.5, 0.25),
        ({"size": {"shortest_edge": 128}, "crop_size": {"height": 96, "width": 96}}, None, None),
        ({"size": {"height": 96, "width": 96}, "do_normalize": False}, 0, 1),
        ({"do_rescale": False, "image_mean": [102] * 3, "image_std": [51] * 3}, 0.4, 0.2),
    ],
)
def test_a_transformers_preprocessing_is_obeyed(hub, capfd, stated, mean, sd):
    config = transformers.ViTConfig(image_size=96, intermediate_size=32, **SMALL_TRANSFORMER)
    model = unsettled(transformers.ViTForImageClassification(config))
    model.save_pretrained(hub)
    if stated:
        (hub / "preprocessor_config.json").write_text(json.dumps(stated))
    statistics = (IMAGENET_MEAN, IMAGENET_SD) if mean is None else (mean, sd)
    expected = model.vit(normalised(pictures(96), *statistics)).last_hidden_state[:, 0]
    capfd.readouterr()
    for request in (hub, "somebody/network"):
        check(request, 96, expected)
    assert capfd.readouterr() == ("", "")


def test_timms_input_size_is_obeyed(tmp_path):
    model = unsettled(timm.create_model("vit_tiny_patch16_384", num_classes=0, **SMALL_VIT))
    timm.models.save_for_hf(model, tmp_path, model_args=SMALL_VIT, safe_serialization=True)
    check(tmp_path, 384, model(normalised(pictures(384), 0.5, 0.5)))


def test_the_default_network_is_timms_resnet(tmp_path):
    model = unsettled(timm.create_model("resnet18"))
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    own = load_backbone(locate_model(f"resnet18={tmp_path}/w.safetensors"), torch.device("cpu"))
    assert isinstance(own, ResNet18)
    batch = torch.tensor(pictures(70)[..., :64])
    maps = model.forward_intermediates(batch, intermediates_only=True)[1:]
    torch.testing.assert_close(own.feature_maps(batch), maps, rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(own.penultimate(batch), maps[-1].mean((2, 3)), rtol=1e-3, atol=1e-3)


def test_weights_that_hold_code_or_do_not_fit_are_refused(tmp_path):
    class Touching:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    weights = timm.create_model("test_resnet").state_dict()
    attempts = {
        "other than plain weights": weights | {"extra": Touching()},
        "no place for": weights | {"layer1.9.conv1.weight": torch.zeros(1)},
        "lacks 1 of": {name: weights[name] for name in list(weights)[1:]},
    }
    for message, content in attempts.items():
        torch.save(content, tmp_path / "w.bin")
        with pytest.raises(InputError, match=message):
            Network(locate_model(f"test_resnet={tmp_path}/w.bin"), "cpu")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("contrast", "precision"), [(1, torch.bfloat16), (1e-3, torch.float32)])
def test_half_precision_is_used_only_if_it_agrees(tmp_path, monkeypatch, contrast, precision):
    monkeypatch.setattr(running, "_fast_half", lambda _: torch.bfloat16)
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")
    files = locate_model(f"test_resnet={tmp_path}/w.safetensors")
    sample = 0.1 + contrast * pictures(1, 4) * np.ones((32, 32), np.float32)
    small, large = Network(files, "cpu", n_pixels=1000), Network(files, "cpu")
    for network in (small, large):
        network.choose_precision(network.penultimate, sample)
    assert (small.precision, large.precision) == (torch.float32, precision)


@pytest.mark.parametrize(("tile", "threads", "batch"), [(None, 1, 1), (64, 3, 5), (70, 2, 2)])
def test_tiles_and_batches_add_up_to_each_windows_mean(monkeypatch, tile, threads, batch):
    """The picture's colours are its coordinates, so a window's mean is its centre."""

    class Averaging:
        def __init__(self):
            self.tile, self.batch_pixels = tile, batch * (tile or 256) ** 2

        def stage_widths(self):
            return [3]

        def choose_precision(self, *_):
            pass

        def stages(self, batch, cells):
            means = torch.nn.functional.adaptive_avg_pool2d(torch.tensor(batch), cells)
            return means.permute(0, 2, 3, 1).numpy()

    monkeypatch.setattr(tiling, "SIDES", [256])
    monkeypatch.setattr(tiling, "side_by_side", np.stack)
    down, across = np.mgrid[:420, :560].astype(np.float32)
    slide = array_slide(np.dstack([across, down, down]), "ramps")
    centres = np.random.default_rng(0).uniform(110, (450, 310), (40, 2))
    with own_threads(threads):
        means = tiling.single_pass(
            tiling.Scan(slide, centres, 1, 600), Averaging(), 140, 1, Progress()
        )
    for one in means if tile else means**2:
        np.testing.assert_allclose(600 * one[:, :2], centres, atol=0.6)
