"""Several modalities' components, side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Embedding:
    """Spots × components, at three spatial scales."""

    local: Floats
    fine: Floats
    coarse: Floats

    @property
    def width(self) -> int:
        return self.local.shape[1]

    def map(self, change: Callable[[Floats], Floats]) -> "Embedding":
        return Embedding(change(self.local), change(self.fine), change(self.coarse))

    def leading(self, count: int) -> "Embedding":
        return self.map(lambda values: values[:, :count])

    def scaled(self, factor: Floats | float) -> "Embedding":
        return self.map(lambda values: values * np.asarray(factor, values.dtype))


def fill_missing(embedding: Embedding, present: Bools, predictors: Floats) -> Embedding:
    """Extend an embedding of the `present` spots to all, by regression on other modalities.

    A constant in the gaps would itself become a domain.
    """
    design = np.column_stack([predictors, np.ones(len(present), np.float32)])
    solver = np.linalg.pinv(design[present], rcond=1e-4)

    def filled(values: Floats) -> Floats:
        result = design @ (solver @ values)
        result[present] = values
        return result

    return embedding.map(filled)


def fuse(embeddings: Mapping[str, Embedding]) -> tuple[Embedding, list[str]]:
    """Interleave the columns, so that any leading share has that share of each modality.

    Also returns each column's modality.
    """
    parts = embeddings.values()
    ranks = np.concatenate([np.arange(part.width) / part.width for part in parts])
    order = np.argsort(ranks, kind="stable")
    owners = [name for name, part in embeddings.items() for _ in range(part.width)]
    joined = Embedding(
        np.hstack([part.local for part in parts]),
        np.hstack([part.fine for part in parts]),
        np.hstack([part.coarse for part in parts]),
    )
    return joined.map(lambda values: values[:, order]), [owners[column] for column in order]
