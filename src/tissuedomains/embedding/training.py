"""What the networks share: the device, seeded weights and the Adam loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.optim.adam import adam

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import n_cores
from tissuedomains.core.progress import Progress

# A CPU does this many in the few seconds that starting CUDA takes.
WORTH_A_GPU = 3e10
ADAM: dict[str, Any] = {
    "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0,
    "amsgrad": False, "maximize": False, "fused": True,
}  # fmt: skip


@contextmanager
def torch_threads() -> Iterator[None]:
    """PyTorch knows nothing of `--threads`, or of a container's limit."""
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, n_cores()))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def choose_device(name: str, operations: float = math.inf) -> torch.device:
    """`operations` is roughly how many multiplications the job has."""
    if name == "auto":
        pays = operations > WORTH_A_GPU and torch.cuda.is_available()
        return torch.device("cuda" if pays else "cpu")
    if name != "cpu" and not getattr(torch, name).is_available():
        raise InputError(f"PyTorch finds no {name} device on this machine. Use --device cpu.")
    return torch.device(name)


def uniform(rng: np.random.Generator, bound: float, *shape: int) -> Floats:
    """Starting weights. NumPy draws them, so they match on every device."""
    return rng.uniform(-bound, bound, shape).astype(np.float32)


def send(array: NDArray[Any], device: torch.device) -> Tensor:
    """From pinned memory, a copy joins the GPU's queue. Otherwise it waits for the queue to end."""
    tensor = torch.as_tensor(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def minimise(
    gradients: Callable[[Sequence[Tensor]], Sequence[Tensor]],
    start: Sequence[Floats],
    *,
    n_steps: int,
    learning_rate: float,
    device: torch.device,
    progress: Progress,
) -> list[Floats]:
    """Take Adam steps from `start`, and return the weights reached."""
    with torch.inference_mode(False), torch.no_grad(), torch_threads():
        weights = [torch.tensor(array, device=device) for array in start]
        means, squares = ([torch.zeros_like(one) for one in weights] for _ in range(2))
        steps = [torch.zeros((), device=device) for _ in weights]
        for _ in progress.track(range(n_steps), n_steps):
            slopes = [one.contiguous() for one in gradients(weights)]
            # The class `Adam` would import PyTorch's compiler, which takes seconds.
            adam(weights, slopes, means, squares, [], steps, lr=learning_rate, **ADAM)
    fitted = [weight.cpu().numpy() for weight in weights]
    if not all(np.isfinite(weight).all() for weight in fitted):
        raise InputError("Training diverged. Lower --learning-rate.")
    return fitted
