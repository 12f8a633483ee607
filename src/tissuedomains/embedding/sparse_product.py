"""A fixed sparse matrix as a PyTorch operator."""

import torch
from torch import Tensor
from torch.nn import functional

from tissuedomains.core.arrays import Sparse


class SparseOperator:
    """`operator(dense)` is `matrix @ dense`, over the first axis of `dense`.

    `embedding_bag` is PyTorch's fastest sparse product on the CPU, and every device has it.
    """

    def __init__(self, matrix: Sparse, device: torch.device) -> None:
        rows = matrix.tocsr()
        self._columns, self._row_starts = (
            torch.tensor(indices, dtype=torch.int32, device=device)
            for indices in (rows.indices, rows.indptr)
        )
        self._values = torch.tensor(rows.data, device=device)

    def __call__(self, dense: Tensor) -> Tensor:
        product = functional.embedding_bag(
            self._columns,
            dense.flatten(1).contiguous(),
            self._row_starts,
            mode="sum",
            per_sample_weights=self._values.to(dense.dtype),
            include_last_offset=True,
        )
        return product.unflatten(1, dense.shape[1:])
