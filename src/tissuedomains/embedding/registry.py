"""Pretrained networks by name: their licences, their scales, and where their weights are."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tissuedomains.core.errors import InputError, reading

IMAGENET_MEAN, IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")
WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth")
COLOUR = "colour"
"""The baseline that stands in for a network: each channel's mean and spread."""


@dataclass(frozen=True)
class Card:
    licence: str = "see its model card"
    microns_per_pixel: float | None = None
    """The scale that it was trained at, for a pathology network."""
    mean: tuple[float, ...] | None = None
    sd: tuple[float, ...] | None = None
    side: int | None = None
    adds_patch_mean: bool = False
    """Whether its features are the class token beside the mean of the other tokens."""


REGISTRY = {
    "timm/resnet18.tv_in1k": Card("BSD-3-Clause"),
    "timm/resnet18.a1_in1k": Card("Apache-2.0"),
    "timm/resnet50.a1_in1k": Card("Apache-2.0"),
    "timm/inception_v3.tv_in1k": Card("Apache-2.0"),
    "timm/vit_small_patch14_dinov2.lvd142m": Card("Apache-2.0"),
    "facebook/dinov2-small": Card("Apache-2.0"),
    "owkin/phikon": Card("non-commercial", 0.5, side=224),
    "owkin/phikon-v2": Card("non-commercial", 0.5, side=224),
    "kaiko-ai/midnight": Card("MIT", 0.5, (0.5,) * 3, (0.5,) * 3, 224, adds_patch_mean=True),
    "bioptimus/H-optimus-0": Card(
        "Apache-2.0, gated",
        0.5,
        (0.707223, 0.578729, 0.703617),
        (0.211883, 0.230117, 0.177517),
        224,
    ),
    "MahmoodLab/UNI": Card("non-commercial, gated", 0.5, IMAGENET_MEAN, IMAGENET_SD, 224),
}


@dataclass(frozen=True)
class ModelFiles:
    name: str
    card: Card
    config: Mapping[str, Any]
    """timm's or transformers' `config.json`."""
    preprocessor: Mapping[str, Any]
    """transformers' `preprocessor_config.json`, or nothing."""
    weights: Path

    @property
    def normalisation(self) -> tuple[list[float], list[float]]:
        """What to subtract from each channel's values of 0 to 1, and what to divide them by."""
        stated, trained = self.preprocessor, self.config.get("pretrained_cfg", self.config)
        mean = stated.get("image_mean", trained.get("mean", IMAGENET_MEAN))
        sd = stated.get("image_std", trained.get("std", IMAGENET_SD))
        if not stated.get("do_normalize", True):
            mean, sd = 0, 1
        white = 255 * (stated.get("rescale_factor", 1 / 255) if stated.get("do_rescale", 1) else 1)
        mean, sd = (np.broadcast_to(values, 3) / white for values in (mean, sd))
        return list(self.card.mean or mean.tolist()), list(self.card.sd or sd.tolist())

    @property
    def side(self) -> int | None:
        """Of the pictures that it takes, if its files say."""
        stated, trained = self.preprocessor, self.config.get("pretrained_cfg", self.config)
        size = (
            self.card.side
            or (stated.get("do_center_crop", True) and stated.get("crop_size"))
            or stated.get("size")
            or self.config.get("model_args", {}).get("img_size")
            or trained.get("input_size", [None])[-2:]
        )
        sides = set(np.ravel(list(size.values()) if isinstance(size, dict) else size)) - {None}
        if len(sides) > 1:
            raise InputError(f"{self.name} takes pictures of {size}. Choose a network for squares.")
        return int(sides.pop()) if sides else None


def locate_model(request: str) -> ModelFiles:
    """Find `HUB/NAME`, `FILE` or `NAME=FILE`, downloading if need be. `@X` adds a scale in µm."""
    scaled = re.fullmatch(r"(.+)@(\d*\.?\d+)", request)
    name, _, file = (scaled[1] if scaled else request).partition("=")
    if not file and (name.endswith(WEIGHT_SUFFIXES) or Path(name).expanduser().exists()):
        name, file = "", name
    card = next((card for known, card in REGISTRY.items() if known.lower() == name.lower()), Card())
    if scaled:
        if not float(scaled[2]):
            raise InputError(f"The scale in {request!r} must be above zero.")
        card = replace(card, microns_per_pixel=float(scaled[2]))
    if not file:
        name = name if "/" in name else f"timm/{name}"
        return ModelFiles(request, card, *_hub_configs(name), _required(name, *WEIGHTS))
    given = Path(file).expanduser()
    weights = _weights_at(given)
    beside = [weights.with_name(one) for one in (CONFIG, PREPROCESSOR)]
    config, preprocessor = (_read_config(path) if path.is_file() else {} for path in beside)
    if "/" in name and not (given.is_dir() and config):
        config, preprocessor = _hub_configs(name)
    elif name and "/" not in name and config.get("architecture") != name:
        config, preprocessor = {"architecture": name}, {}
    elif not config:
        raise InputError(
            f"There is no {CONFIG} beside {weights} to say which network it is. Name its timm "
            f"architecture, as in --model inception_v3={weights}."
        )
    return ModelFiles(request, card, config, preprocessor, weights)


def _weights_at(path: Path) -> Path:
    for weights in [path / name for name in WEIGHTS] if path.is_dir() else [path]:
        if weights.suffix in WEIGHT_SUFFIXES and weights.is_file():
            return weights
    raise InputError(
        f"{path} is not a safetensors or PyTorch file of weights, nor a folder with "
        f"{' or '.join(WEIGHTS)}. Check the path."
    )


def _hub_configs(repository: str) -> tuple[dict[str, Any], dict[str, Any]]:
    config = _read_config(_required(repository, CONFIG))
    preprocessor = None if "architecture" in config else _download(repository, PREPROCESSOR)
    return config, _read_config(preprocessor) if preprocessor else {}


def _read_config(path: Path) -> dict[str, Any]:
    with reading(path, "a model's configuration"):
        return dict(json.loads(path.read_bytes()))


def _required(repository: str, *files: str) -> Path:
    """The first of `files` that the repository has."""
    for file in files:
        if path := _download(repository, file):
            return path
    raise InputError(
        f"{repository} publishes no {' or '.join(files)}. Fetch its weights yourself, and give "
        "--model ARCHITECTURE=FILE."
    )


def _download(repository: str, file: str) -> Path | None:
    """The hub is not contacted once its cache holds the file, or knows that there is none."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(repository, file)
        if cached is None:
            return Path(hf_hub_download(repository, file))
        return Path(cached) if isinstance(cached, str) else None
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
    except errors.RemoteEntryNotFoundError:
        return None
    except OSError as error:
        raise InputError(
            f"{repository} could not be downloaded from the Hugging Face hub. Check the name and "
            f"the connection, or fetch its files elsewhere and give --model {repository}=FOLDER."
        ) from error
