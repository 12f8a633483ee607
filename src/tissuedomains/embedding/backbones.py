"""Building a network from its files, with timm or transformers. No code comes with the weights."""

import pickle
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from tissuedomains.core.errors import InputError, reading
from tissuedomains.embedding.registry import ModelFiles
from tissuedomains.embedding.resnet import ResNet18, has_resnet18_layers

N_STAGES = 4
# DINOv2's configuration holds the size of its position table, but its makers evaluate it at this.
DINOV2_TILE = 224

type Weights = Mapping[str, Tensor]


class Backbone(Protocol):
    """Takes batches of normalised pictures."""

    @property
    def tile(self) -> int | None:
        """The one side that it takes, or None for a convolutional network."""

    def penultimate(self, batch: Tensor) -> Tensor: ...

    def feature_maps(self, batch: Tensor) -> Sequence[Tensor]: ...


def load_backbone(files: ModelFiles, device: torch.device) -> Backbone:
    # Building a network draws starting weights, which must not move the user's generator.
    with reading(files.weights, "that network's weights"), torch.random.fork_rng([]):
        weights, architecture = _read_weights(files), files.config.get("architecture")
        if architecture is None:
            return _Transformer(files, weights, device)
        is_plain = architecture == "resnet18" and not files.config.get("model_args")
        if is_plain and has_resnet18_layers(weights):
            return ResNet18(weights, device)
        return _Timm(files, weights, device)


class _Timm:
    def __init__(self, files: ModelFiles, weights: Weights, device: torch.device) -> None:
        import timm

        architecture = files.config["architecture"]
        if not timm.is_model(architecture):
            raise InputError(f"timm has no architecture {architecture!r}. See timm.list_models().")
        model = timm.create_model(architecture, **_timm_options(files, weights))
        report = model.load_state_dict(weights, strict=False)
        parts = {name.partition(".")[0] for name in model.state_dict()} | {"reg_token"}
        classifier = tuple(np.atleast_1d(model.pretrained_cfg.get("classifier") or "head"))
        unused = [
            name
            for name in report.unexpected_keys
            if name.partition(".")[0] in parts and not name.startswith(classifier)
        ]
        _check_fit(files, report.missing_keys, unused)
        self._model = model.eval().to(device, memory_format=torch.channels_last)
        takes_tiles = hasattr(model, "patch_embed") or model.pretrained_cfg.get("fixed_input_size")
        self.tile = (files.side or model.pretrained_cfg["input_size"][-1]) if takes_tiles else None

    def penultimate(self, batch: Tensor) -> Tensor:
        return self._model(batch)

    def feature_maps(self, batch: Tensor) -> Sequence[Tensor]:
        if not hasattr(self._model, "forward_intermediates"):
            return [self._model.forward_features(batch)]
        depths = _spread(len(self._model.feature_info)) if self.tile else None
        return self._model.forward_intermediates(
            batch, indices=depths, norm=bool(self.tile), intermediates_only=True
        )[-N_STAGES:]


def _timm_options(files: ModelFiles, weights: Weights) -> dict[str, Any]:
    options = {**files.config.get("model_args", {}), "num_classes": 0}
    if files.config["architecture"].startswith("vit_"):
        options["dynamic_img_size"] = True
        if files.side:
            options.setdefault("img_size", files.side)
        if files.config.get("global_pool"):
            options.setdefault("global_pool", files.config["global_pool"])
        # UNI's layer scales exist only if asked for. The weights then replace this value.
        if "blocks.0.ls1.gamma" in weights:
            options["init_values"] = 1e-5
    # Other arguments of a downloaded configuration could name a file to load.
    return {
        name: value
        for name, value in options.items()
        if not ("pretrained" in name or "path" in name)
    }


class _Transformer:
    def __init__(self, files: ModelFiles, weights: Weights, device: torch.device) -> None:
        from transformers import MODEL_MAPPING, AutoConfig
        from transformers.utils import logging

        config = AutoConfig.for_model(**files.config)
        if not hasattr(config, "patch_size"):
            raise InputError(f"{files.name} is no vision transformer. Use timm's copy of it.")
        # Otherwise it shows a progress bar, and a table of the classifier's unused weights.
        verbosity, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            model, report = MODEL_MAPPING[type(config)].from_pretrained(
                None, config=config, state_dict=weights, output_loading_info=True
            )
        finally:
            logging.set_verbosity(verbosity)
            if had_bar:
                logging.enable_progress_bar()
        _check_fit(files, [name for name in report["missing_keys"] if "pooler" not in name], [])
        self._model = model.float().eval().to(device, memory_format=torch.channels_last)
        self._adds_patch_mean = files.card.adds_patch_mean
        is_dinov2 = config.model_type.startswith("dinov2")
        self.tile = files.side or (DINOV2_TILE if is_dinov2 else config.image_size)
        self._grid = self.tile // config.patch_size

    def penultimate(self, batch: Tensor) -> Tensor:
        tokens = self._model(batch).last_hidden_state
        if self._adds_patch_mean:
            return torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)
        return tokens[:, 0]

    def feature_maps(self, batch: Tensor) -> Sequence[Tensor]:
        layers, side = self._model(batch, output_hidden_states=True).hidden_states[1:], self._grid
        grids = [
            layers[i][:, -side * side :].unflatten(1, (side, side)) for i in _spread(len(layers))
        ]
        return [functional.layer_norm(one, one.shape[-1:]).permute(0, 3, 1, 2) for one in grids]


def _spread(n_layers: int) -> list[int]:
    return np.unique(
        np.linspace(-1, n_layers - 1, N_STAGES + 1)[1:].round().clip(0).astype(int)
    ).tolist()


def _read_weights(files: ModelFiles) -> Weights:
    if files.weights.suffix == ".safetensors":
        return load_file(files.weights)
    try:
        return dict(torch.load(files.weights, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError:
        raise InputError(
            f"{files.weights} holds something other than plain weights, which could run code as "
            "it loads. Give the network's state_dict alone, or a safetensors file."
        ) from None


def _check_fit(files: ModelFiles, missing: Sequence[str], unused: Sequence[str]) -> None:
    advice = "Check that they belong to this architecture."
    if missing:
        raise InputError(
            f"{files.weights} lacks {len(missing)} of the network's weights, such as "
            f"{missing[0]!r}. {advice}"
        )
    if unused:
        raise InputError(
            f"{files.weights} has {len(unused)} weights that the network has no place for, such "
            f"as {unused[0]!r}. {advice}"
        )
