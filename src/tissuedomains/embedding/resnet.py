"""ResNet-18, the default network. Importing timm would take as long as running it on a section."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_weights

STAGES = (1, 2, 3, 4)
# Each convolution's name in torchvision and timm, and that of the batch norm after it.
LAYERS = (
    {"conv1": "bn1"}
    | {f"layer{s}.{b}.conv{i}": f"layer{s}.{b}.bn{i}" for s in STAGES for b in "01" for i in "12"}
    | {f"layer{s}.0.downsample.0": f"layer{s}.0.downsample.1" for s in STAGES[1:]}
)


def has_resnet18_layers(weights: Mapping[str, Tensor]) -> bool:
    filters = {name for name, values in weights.items() if values.ndim == 4}
    return filters == {f"{name}.weight" for name in LAYERS}


class ResNet18:
    """For inference only: each batch norm is folded into its convolution."""

    tile = None

    def __init__(self, weights: Mapping[str, Tensor], device: torch.device) -> None:
        self._layers = {}
        for name, norm in LAYERS.items():
            mean, variance, scale, shift = (
                weights[f"{norm}.{part}"].float()
                for part in ("running_mean", "running_var", "weight", "bias")
            )
            filters, bias = fuse_conv_bn_weights(
                weights[f"{name}.weight"].float(), None, mean, variance, 1e-5, scale, shift
            )
            self._layers[name] = (
                filters.detach().to(device, memory_format=torch.channels_last),
                bias.detach().to(device),
            )

    def penultimate(self, batch: Tensor) -> Tensor:
        return self.feature_maps(batch)[-1].float().mean(dim=(2, 3))

    def feature_maps(self, batch: Tensor) -> list[Tensor]:
        # Pooling before the ReLU gives the same for a quarter of the work.
        values = functional.max_pool2d(self._convolve("conv1", batch, 2), 3, 2, 1).relu_()
        maps = []
        for stage in STAGES:
            values = self._block(f"layer{stage}.0", values, stride=min(stage, 2))
            values = self._block(f"layer{stage}.1", values, stride=1)
            maps.append(values)
        return maps

    def _block(self, name: str, values: Tensor, stride: int) -> Tensor:
        hidden = self._convolve(f"{name}.conv1", values, stride).relu_()
        shortcut = self._convolve(f"{name}.downsample.0", values, stride) if stride > 1 else values
        return self._convolve(f"{name}.conv2", hidden, 1).add_(shortcut).relu_()

    def _convolve(self, name: str, values: Tensor, stride: int) -> Tensor:
        filters, bias = self._layers[name]
        return functional.conv2d(values, filters, bias, stride, filters.shape[-1] // 2)
