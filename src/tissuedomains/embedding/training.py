"""What the two autoencoders share: the device, seeded weights and the Adam loop."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import n_cores
from tissuedomains.core.progress import Progress

# A CPU does this many in the few seconds that starting CUDA takes.
WORTH_A_GPU = 3e10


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


def minimise(
    loss: Callable[[Sequence[Tensor]], Tensor],
    start: Sequence[Floats],
    *,
    n_steps: int,
    learning_rate: float,
    device: torch.device,
    progress: Progress,
) -> list[Floats]:
    """Take Adam steps on `loss` from `start`, and return the weights reached."""
    with torch.inference_mode(False), torch.enable_grad(), torch_threads():
        weights = [torch.tensor(array, device=device, requires_grad=True) for array in start]
        optimiser = torch.optim.Adam(weights, lr=learning_rate, fused=True)
        for _ in progress.track(range(n_steps), n_steps):
            optimiser.zero_grad()
            loss(weights).backward()
            optimiser.step()
    fitted = [weight.detach().cpu().numpy() for weight in weights]
    if not all(np.isfinite(weight).all() for weight in fitted):
        raise InputError("Training diverged. Lower --learning-rate.")
    return fitted
