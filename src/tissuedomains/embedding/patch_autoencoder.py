"""Proust's convolutional autoencoder of image patches, with its own filters for each channel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tissuedomains.core.arrays import Floats
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.training import choose_device, minimise, send, torch_threads, uniform

KERNEL_SIZES = (5, 5, 6, 6)
# Spots are packed as the channels of one depthwise convolution, which fills the CPU's vector
# lanes where one to five channels would not.
PACK = 16
ENCODING_BATCH = 512
OPERATIONS_PER_PIXEL = 130


@dataclass(frozen=True)
class PatchAutoencoder:
    weights: list[Floats]
    """Each layer's filters and then its biases."""

    @torch_threads()
    def transform(self, patches: Floats) -> Floats:
        """Spots × channels × side × side patches to spots × (channels · features)."""
        weights = [torch.as_tensor(weight) for weight in self.weights]
        codes = []
        for start in range(0, len(patches), ENCODING_BATCH):
            batch = torch.as_tensor(patches[start : start + ENCODING_BATCH])
            code = encode(pack(batch), weights)
            codes.append(code.reshape(len(code) * PACK, -1)[: len(batch)])
        return torch.cat(codes).numpy()


def fit_patch_autoencoder(
    patches: Floats, settings: Settings, rng: np.random.Generator, progress: Progress
) -> PatchAutoencoder:
    per_step = OPERATIONS_PER_PIXEL * patches[: settings.patch_batch].size
    device = choose_device(settings.device, per_step * settings.patch_steps)

    def gradients(weights: Sequence[Tensor]) -> Sequence[Tensor]:
        rows = rng.choice(len(patches), min(settings.patch_batch, len(patches)), replace=False)
        batch = pack(send(patches[rows], device))
        with torch.enable_grad():
            leaves = [weight.detach().requires_grad_() for weight in weights]
            loss = functional.mse_loss(decode(encode(batch, leaves), leaves), batch)
        return torch.autograd.grad(loss, leaves)

    weights = minimise(
        gradients,
        starting_weights(patches.shape[1], rng),
        n_steps=settings.patch_steps,
        learning_rate=settings.learning_rate,
        device=device,
        progress=progress,
    )
    return PatchAutoencoder(weights)


def starting_weights(n_channels: int, rng: np.random.Generator) -> list[Floats]:
    """PyTorch's usual ranges, with every filter's sum and every bias made positive.

    A channel has one ReLU filter and no negative input. With a negative sum it would start
    dead, never learn, and give constant features.
    """
    weights = []
    for size in KERNEL_SIZES:
        filters = uniform(rng, 1 / size, n_channels, 1, size, size)
        filters *= np.sign(filters.sum(axis=(2, 3), keepdims=True))
        weights += [filters, np.abs(uniform(rng, 1 / size, n_channels))]
    return weights


def pack(patches: Tensor) -> Tensor:
    """Put `PACK` spots in each image. A last, short pack repeats spots."""
    rows = torch.arange(len(patches) + -len(patches) % PACK, device=patches.device) % len(patches)
    packed = patches[rows].reshape(-1, PACK * patches.shape[1], *patches.shape[2:])
    return packed.contiguous(memory_format=torch.channels_last)


def encode(packed: Tensor, weights: Sequence[Tensor]) -> Tensor:
    for layer in (0, 1):
        packed = functional.conv2d(packed, *_layer(weights, layer), groups=packed.shape[1])
        packed = functional.avg_pool2d(packed.relu(), 2)
    return packed


def decode(code: Tensor, weights: Sequence[Tensor]) -> Tensor:
    groups = code.shape[1]
    hidden = functional.conv_transpose2d(code, *_layer(weights, 2), stride=2, groups=groups)
    return functional.conv_transpose2d(hidden.relu(), *_layer(weights, 3), stride=2, groups=groups)


def _layer(weights: Sequence[Tensor], layer: int) -> tuple[Tensor, Tensor]:
    return weights[2 * layer].repeat(PACK, 1, 1, 1), weights[2 * layer + 1].repeat(PACK)
