"""A fixed sparse matrix as a differentiable PyTorch operator."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tissuedomains.core.arrays import Sparse


class SparseOperator:
    """`operator(dense)` is `matrix @ dense`, over the first axis of `dense`.

    `embedding_bag` is PyTorch's fastest sparse product on the CPU, and every device has it. Its
    own backward pass is slow, so the gradient goes through a stored transpose.
    """

    def __init__(self, matrix: Sparse, device: torch.device) -> None:
        self._forward = _as_bags(matrix.tocsr(), device)
        self._backward = _as_bags(matrix.T.tocsr(), device)

    def __call__(self, dense: Tensor) -> Tensor:
        product = _Product.apply(dense.flatten(1), self._forward, self._backward)
        return product.unflatten(1, dense.shape[1:])


Bags = tuple[Tensor, Tensor, Tensor]


def _as_bags(matrix: Sparse, device: torch.device) -> Bags:
    return (
        torch.as_tensor(matrix.indices.astype(np.int64), device=device),
        torch.as_tensor(matrix.indptr.astype(np.int64), device=device),
        torch.as_tensor(matrix.data, device=device),
    )


def _multiply(bags: Bags, dense: Tensor) -> Tensor:
    columns, row_starts, values = bags
    return torch.nn.functional.embedding_bag(
        columns,
        dense.detach().contiguous(),
        row_starts,
        mode="sum",
        per_sample_weights=values.to(dense.dtype),
        include_last_offset=True,
    )


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, matrix: Bags, transpose: Bags) -> Tensor:
        ctx.transpose = transpose
        return _multiply(matrix, dense)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _multiply(ctx.transpose, gradient), None, None
