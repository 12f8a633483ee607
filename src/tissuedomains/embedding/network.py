"""A pretrained network, from timm or transformers. No code comes with its weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, reading
from tissuedomains.embedding.registry import ModelFiles
from tissuedomains.embedding.training import choose_device, torch_threads

TRANSFORMER_TILE = 224
N_STAGES = 4
# ResNet-18's, which is the lightest network in use.
OPERATIONS_PER_PIXEL = 36_000


class Network:
    """Takes batch × 3 × side × side pictures with values from 0 to 1."""

    def __init__(self, files: ModelFiles, device: str, n_pixels: float = math.inf) -> None:
        self._files, self._device = files, choose_device(device, OPERATIONS_PER_PIXEL * n_pixels)
        self._is_timm = "architecture" in files.config
        # Building a network draws starting weights, which must not move the user's generator.
        with reading(files.weights, "that network's weights"), torch.random.fork_rng([]):
            model = _timm_model(files) if self._is_timm else _transformers_model(files)
        self._model = model.eval().to(self._device, memory_format=torch.channels_last)
        self._mean, self._sd = (
            torch.tensor(values, device=self._device)[:, None, None]
            for values in files.normalisation
        )
        takes_tiles = not self._is_timm or hasattr(model, "patch_embed")
        self.tile = TRANSFORMER_TILE if takes_tiles else None
        """The one side that it takes, or None for a convolutional network."""

    @torch_threads()
    @torch.inference_mode()
    def penultimate(self, pictures: Floats) -> Floats:
        """Batch × features."""
        if self._is_timm:
            return self._model(self._prepare(pictures)).cpu().numpy()
        tokens = self._model(self._prepare(pictures)).last_hidden_state
        parts = [tokens[:, 0], tokens[:, 1:].mean(dim=1)]
        return torch.cat(parts[: 1 + self._files.card.adds_patch_mean], dim=1).cpu().numpy()

    @torch_threads()
    @torch.inference_mode()
    def stages(self, picture: Floats, cells: int) -> list[Floats]:
        """One picture's feature maps at several depths, each features × cells × cells."""
        maps = self._feature_maps(self._prepare(picture[None]))[-N_STAGES:]
        return [functional.adaptive_avg_pool2d(one, cells)[0].cpu().numpy() for one in maps]

    def _feature_maps(self, batch: Tensor) -> Sequence[Tensor]:
        if not self._is_timm:
            layers = self._model(batch, output_hidden_states=True).hidden_states[1:]
            side = TRANSFORMER_TILE // self._model.config.patch_size
            grids = [
                layers[i][:, -side * side :].unflatten(1, (side, side))
                for i in _spread(len(layers))
            ]
            return [functional.layer_norm(one, one.shape[-1:]).permute(0, 3, 1, 2) for one in grids]
        if not hasattr(self._model, "forward_intermediates"):
            return [self._model.forward_features(batch)]
        depths = _spread(len(self._model.feature_info)) if self.tile else None
        return self._model.forward_intermediates(
            batch, indices=depths, norm=bool(self.tile), intermediates_only=True
        )

    def _prepare(self, pictures: Floats) -> Tensor:
        batch = (torch.as_tensor(pictures, device=self._device) - self._mean) / self._sd
        return batch.contiguous(memory_format=torch.channels_last)


def _spread(n_layers: int) -> list[int]:
    return np.unique(
        np.linspace(-1, n_layers - 1, N_STAGES + 1)[1:].round().clip(0).astype(int)
    ).tolist()


def _timm_model(files: ModelFiles) -> Any:
    import timm

    architecture = files.config["architecture"]
    if not timm.is_model(architecture):
        raise InputError(f"timm has no architecture {architecture!r}. See timm.list_models().")
    options = {**files.config.get("model_args", {}), **files.card.options, "num_classes": 0}
    if architecture.startswith("vit_"):
        options["dynamic_img_size"] = True
        if size := files.config.get("pretrained_cfg", {}).get("input_size"):
            options.setdefault("img_size", size[-1])
    # Only these: other arguments of a downloaded configuration could name a file to load.
    options = {
        name: value
        for name, value in options.items()
        if not ("pretrained" in name or "path" in name)
    }
    model = timm.create_model(architecture, **options)
    _refuse_missing(
        model.load_state_dict(load_file(files.weights), strict=False).missing_keys, files
    )
    return model


def _transformers_model(files: ModelFiles) -> Any:
    from transformers import AutoConfig, AutoModel

    model = AutoModel.from_config(AutoConfig.for_model(**files.config), trust_remote_code=False)
    if not hasattr(model.config, "patch_size"):
        raise InputError(f"{files.name} is no vision transformer. Use timm's copy of the network.")
    loaded, report = type(model).from_pretrained(
        None, config=model.config, state_dict=load_file(files.weights), output_loading_info=True
    )
    _refuse_missing([name for name in report["missing_keys"] if "pooler" not in name], files)
    return loaded.float()


def _refuse_missing(names: Sequence[str], files: ModelFiles) -> None:
    if names:
        raise InputError(
            f"{files.weights} lacks {len(names)} of the network's weights, such as {names[0]!r}. "
            "Check that they belong to this architecture."
        )
