"""Running a pretrained network: its device, its batches and its precision."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tissuedomains.core.arrays import Floats
from tissuedomains.embedding.backbones import load_backbone
from tissuedomains.embedding.registry import ModelFiles
from tissuedomains.embedding.training import choose_device, send, torch_threads

# ResNets, Inception and vision transformers all multiply about once a pixel for this many bytes
# of float32 weights.
BYTES_PER_OPERATION = 1200
# A CPU is fastest on what stays in its caches, and a GPU on enough to fill it.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 800_000, 4_000_000
# A smaller job takes a CPU seconds, so it stays exact.
WORTH_HALVING = 1e12
# The most that half precision may move features, as a share of their spread between pictures.
# That is a correlation of 0.995.
HALF_TOLERANCE = 0.1


class Network:
    """Takes batch × 3 × side × side pictures with values from 0 to 1."""

    def __init__(self, files: ModelFiles, device: str, n_pixels: float = math.inf) -> None:
        operations = n_pixels * files.weights.stat().st_size / BYTES_PER_OPERATION
        self._device = choose_device(device, operations)
        self._backbone = load_backbone(files, self._device)
        self._mean, self._sd = (
            torch.tensor(values, dtype=torch.float32, device=self._device)[:, None, None]
            for values in files.normalisation
        )
        self._half = _fast_half(self._device) if operations > WORTH_HALVING else None
        self.precision = torch.float32
        self.tile = self._backbone.tile
        self.batch_pixels = CPU_BATCH_PIXELS if self._device.type == "cpu" else GPU_BATCH_PIXELS

    def choose_precision(self, describe: Callable[[Floats], Floats], sample: Floats) -> None:
        """Go over to half precision, if `describe` then gives nearly the same for `sample`."""
        self.precision = torch.float32
        if self._half is None:
            return
        exact = describe(sample)
        self.precision = self._half
        error = np.linalg.norm(describe(sample) - exact)
        if not error < HALF_TOLERANCE * np.linalg.norm(exact - exact.mean(axis=0)):
            self.precision = torch.float32

    def penultimate(self, pictures: Floats) -> Floats:
        """Batch × features."""
        return self._run(self._backbone.penultimate, pictures)

    def stages(self, pictures: Floats, cells: int) -> Floats:
        """Batch × cells × cells × the features of several depths."""
        return self._run(partial(self._stages, cells=cells), pictures)

    @torch.inference_mode()
    def stage_widths(self) -> list[int]:
        side = self.tile or 96
        blank = torch.zeros(1, 3, side, side, device=self._device)
        with torch_threads():
            return [stage.shape[1] for stage in self._backbone.feature_maps(blank)]

    def _stages(self, batch: Tensor, cells: int) -> Tensor:
        maps = self._backbone.feature_maps(batch)
        grids = [functional.adaptive_avg_pool2d(one, cells).permute(0, 2, 3, 1) for one in maps]
        return torch.cat(grids, dim=3)

    @torch_threads()
    @torch.inference_mode()
    def _run(self, forward: Callable[[Tensor], Tensor], pictures: Floats) -> Floats:
        batch = (send(pictures, self._device) - self._mean).div_(self._sd)
        batch = batch.contiguous(memory_format=torch.channels_last)
        if self.precision != torch.float32:
            with torch.autocast(self._device.type, self.precision):
                features = forward(batch).float()
            # Half precision can overflow on a picture unlike the sample.
            if features.sum().isfinite():
                return features.cpu().numpy()
        return forward(batch).cpu().numpy()


def _fast_half(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.float16
    is_native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if is_native else None
