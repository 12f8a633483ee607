"""Pretrained networks by name: their licences, their scales, and where their weights are."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tissuedomains.core.errors import InputError, reading

IMAGENET_MEAN, IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WEIGHTS, CONFIG = "model.safetensors", "config.json"
COLOUR = "colour"
"""The baseline that stands in for a network: each channel's mean and spread."""


@dataclass(frozen=True)
class Card:
    licence: str = "see its model card"
    microns_per_pixel: float | None = None
    """The scale that it was trained at, for a pathology network."""
    mean: tuple[float, ...] | None = None
    sd: tuple[float, ...] | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    adds_patch_mean: bool = False
    """Whether its features are the class token beside the mean of the other tokens."""


REGISTRY = {
    "timm/resnet18.tv_in1k": Card("BSD-3-Clause"),
    "timm/resnet18.a1_in1k": Card("Apache-2.0"),
    "timm/resnet50.a1_in1k": Card("Apache-2.0"),
    "timm/inception_v3.tv_in1k": Card("Apache-2.0"),
    "timm/vit_small_patch14_dinov2.lvd142m": Card("Apache-2.0"),
    "facebook/dinov2-small": Card("Apache-2.0"),
    "owkin/phikon": Card("non-commercial", 0.5),
    "owkin/phikon-v2": Card("non-commercial", 0.5),
    "kaiko-ai/midnight": Card("MIT", 0.5, (0.5,) * 3, (0.5,) * 3, adds_patch_mean=True),
    "bioptimus/H-optimus-0": Card(
        "Apache-2.0, gated",
        0.5,
        (0.707223, 0.578729, 0.703617),
        (0.211883, 0.230117, 0.177517),
        {"init_values": 1e-5},
    ),
    "MahmoodLab/UNI": Card("non-commercial, gated", 0.5, options={"init_values": 1e-5}),
}


@dataclass(frozen=True)
class ModelFiles:
    name: str
    card: Card
    config: Mapping[str, Any]
    """timm's or transformers' `config.json`."""
    weights: Path

    @property
    def normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        trained = self.config.get("pretrained_cfg", self.config)
        return (
            self.card.mean or tuple(trained.get("mean", IMAGENET_MEAN)),
            self.card.sd or tuple(trained.get("std", IMAGENET_SD)),
        )


def locate_model(request: str) -> ModelFiles:
    """Find `HUB/NAME`, `FILE` or `NAME=FILE`, downloading if need be. `@X` adds a scale in µm."""
    scaled = re.fullmatch(r"(.+)@(\d*\.?\d+)", request)
    name, _, file = (scaled[1] if scaled else request).partition("=")
    if not file and (name.endswith(".safetensors") or Path(name).expanduser().exists()):
        name, file = "", name
    card = next((card for known, card in REGISTRY.items() if known.lower() == name.lower()), Card())
    if scaled:
        if not float(scaled[2]):
            raise InputError(f"The scale in {request!r} must be above zero.")
        card = replace(card, microns_per_pixel=float(scaled[2]))
    if not file:
        name = name if "/" in name else f"timm/{name}"
        return ModelFiles(
            request, card, _read_config(_download(name, CONFIG)), _download(name, WEIGHTS)
        )
    weights = Path(file).expanduser()
    weights = weights / WEIGHTS if weights.is_dir() else weights
    if weights.suffix != ".safetensors" or not weights.is_file():
        raise InputError(
            f"{weights} is not a safetensors file. Other formats can run code as they load, so "
            "convert the weights with safetensors.torch.save_file."
        )
    if name and "/" not in name:
        return ModelFiles(request, card, {"architecture": name}, weights)
    if not name and not weights.with_name(CONFIG).is_file():
        raise InputError(
            f"There is no {CONFIG} beside {weights} to say which network it is. Name its timm "
            f"architecture, as in --model inception_v3={weights}."
        )
    config = _download(name, CONFIG) if name else weights.with_name(CONFIG)
    return ModelFiles(request, card, _read_config(config), weights)


def _read_config(path: Path) -> dict[str, Any]:
    with reading(path, "a model's configuration"):
        return dict(json.loads(path.read_bytes()))


def _download(repository: str, file: str) -> Path:
    """The hub shows its own progress bar, and is not contacted once the file is in its cache."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, file)
        return Path(cached if isinstance(cached, str) else hf_hub_download(repository, file))
    except errors.GatedRepoError as error:
        raise InputError(
            f"{repository} is gated. Accept its terms at https://huggingface.co/{repository}, "
            "run `hf auth login`, and try again."
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"{repository} is neither a file nor a model on the Hugging Face hub that you may "
            "read. Check the name, and log in with `hf auth login` if it is private."
        ) from error
    except errors.RemoteEntryNotFoundError as error:
        raise InputError(
            f"{repository} publishes no {file}. Convert its weights to safetensors, and give "
            f"--model {repository}=FILE."
        ) from error
    except OSError as error:
        raise InputError(
            f"{repository} could not be downloaded from the Hugging Face hub. Check the name and "
            f"the connection, or fetch its {CONFIG} and {WEIGHTS} elsewhere and give their folder "
            "to --model."
        ) from error
