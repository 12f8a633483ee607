"""Proust's convolutional autoencoder of image patches, with its own filters for each channel.

A batch is packed as the channels of one image, with depthwise convolutions. That fills the CPU's
vector lanes, where one to five channels would not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import spans
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.training import choose_device, minimise, send, torch_threads, uniform

KERNEL_SIZES = (5, 5, 6, 6)
ENCODING_BATCH = 64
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
        for rows in spans(len(patches), ENCODING_BATCH):
            batch = torch.as_tensor(patches[rows])
            code = _encoder(_packed(batch), _layers(weights, len(batch)))[-1]
            codes.append(code.reshape(len(batch), -1))
        return torch.cat(codes).numpy()


def fit_patch_autoencoder(
    patches: Floats, settings: Settings, rng: np.random.Generator, progress: Progress
) -> PatchAutoencoder:
    per_step = OPERATIONS_PER_PIXEL * patches[: settings.patch_batch].size
    device = choose_device(settings.device, per_step * settings.patch_steps)

    def step(weights: Sequence[Tensor]) -> list[Tensor]:
        rows = rng.choice(len(patches), min(settings.patch_batch, len(patches)), replace=False)
        return gradients(send(patches[rows], device), weights)

    weights = minimise(
        step,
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


def gradients(patches: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    """Of the mean squared error of the reconstruction.

    With one image, a filter's gradient is itself a forward convolution, which is several times as
    fast as PyTorch's backward pass.
    """
    pixels, layers = _packed(patches), _layers(weights, len(patches))
    convolve = partial(functional.conv2d, groups=pixels.shape[1])
    spread = partial(functional.conv_transpose2d, groups=pixels.shape[1])
    first, pooled, second, code = _encoder(pixels, layers)
    third = spread(code, *layers[2], stride=2).relu_()
    d_output = spread(third, *layers[3], stride=2).sub_(pixels).mul_(2 / pixels.numel())
    d_third = convolve(d_output, layers[3][0], stride=2).mul_(third.sign())
    d_second = _unpooled(convolve(d_third, layers[2][0], stride=2), second)
    d_first = _unpooled(spread(d_second, layers[1][0]), first)
    d_filters = [
        convolve(pixels, d_first.transpose(0, 1)),
        convolve(pooled, d_second.transpose(0, 1)),
        convolve(d_third, code.transpose(0, 1), dilation=2),
        convolve(d_output, third.transpose(0, 1), dilation=2),
    ]
    d_biases = [one.sum(dim=(2, 3)) for one in (d_first, d_second, d_third, d_output)]
    by_spot = chain.from_iterable(zip(d_filters, d_biases, strict=True))
    return [
        one.reshape(len(patches), *weight.shape).sum(dim=0)
        for one, weight in zip(by_spot, weights, strict=True)
    ]


def _packed(patches: Tensor) -> Tensor:
    return patches.flatten(0, 1)[None].contiguous(memory_format=torch.channels_last)


def _layers(weights: Sequence[Tensor], n_spots: int) -> list[tuple[Tensor, Tensor]]:
    pairs = zip(weights[::2], weights[1::2], strict=True)
    return [(filters.repeat(n_spots, 1, 1, 1), bias.repeat(n_spots)) for filters, bias in pairs]


def _encoder(values: Tensor, layers: Sequence[tuple[Tensor, Tensor]]) -> list[Tensor]:
    """Each layer's values before and after pooling. The last are the code."""
    steps = []
    for layer in layers[:2]:
        active = functional.conv2d(values, *layer, groups=values.shape[1]).relu_()
        values = functional.avg_pool2d(active, 2)
        steps += [active, values]
    return steps


def _unpooled(d_pooled: Tensor, active: Tensor) -> Tensor:
    """Back through the pooling and the ReLU that gave `active`."""
    return active.sign().mul_(functional.interpolate(d_pooled.div_(4), scale_factor=2))
