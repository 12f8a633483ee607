"""Several modalities' components, side by side."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Bools, Floats, Ints

REWEIGHTINGS = 10


@dataclass(frozen=True)
class Embedding:
    """Spots × components, at three spatial scales."""

    local: Floats
    fine: Floats
    coarse: Floats
    mix: Floats | None = None
    """Spots × states: what each spot's surroundings are made of."""

    @property
    def width(self) -> int:
        return self.local.shape[1]

    @property
    def scales(self) -> list[Floats]:
        return [one for one in (self.local, self.fine, self.coarse, self.mix) if one is not None]

    def rows(self, rows: Ints | slice) -> Embedding:
        return self.map(lambda values: values[rows].astype(np.float32, copy=False))

    def map(self, change: Callable[[Floats], Floats]) -> Embedding:
        return Embedding(*map(change, self.scales))

    def leading(self, count: int) -> Embedding:
        return self.map(lambda values: values[:, :count])

    def scaled(self, factor: float) -> Embedding:
        return self if factor == 1 else self.map(lambda values: values * np.float32(factor))


def stacked(embeddings: Sequence[Embedding]) -> Embedding:
    """The rows of several, one after another."""
    if len(embeddings) == 1:
        return embeddings[0]
    return Embedding(*map(np.vstack, zip(*(one.scales for one in embeddings), strict=True)))


def fit_filler(embedding: Embedding, present: Bools, predictors: Floats) -> Embedding:
    """The regression of each scale of the `present` spots on other modalities.

    It aims at the median. The mean would give every spot a little of a deposit that only this
    modality shows, and so the deposit's domain.
    """
    design = _with_constant(predictors[present])
    weighted = design.T
    for _ in range(REWEIGHTINGS if predictors.size else 1):
        solver = (
            np.linalg.pinv((weighted @ design).astype(float), 1e-6).astype(np.float32) @ weighted
        )
        misses = np.linalg.norm(embedding.fine - design @ (solver @ embedding.fine), axis=1)
        weighted = design.T / np.maximum(misses, 0.1 * np.median(misses) + np.float32(1e-12))
    return embedding.map(lambda values: solver @ values)


def fill_missing(
    embedding: Embedding | None, present: Bools, predictors: Floats, filler: Embedding
) -> Embedding:
    """Extend an embedding to all spots. A constant in the gaps would itself become a domain."""
    filled = filler.map(_with_constant(predictors).dot)
    for whole, part in zip(filled.scales, embedding.scales, strict=True) if embedding else ():
        whole[present] = part
    return filled


def _with_constant(predictors: Floats) -> Floats:
    return np.column_stack([predictors, np.ones(len(predictors), np.float32)])


def interleaving(widths: Sequence[int]) -> Ints:
    """An order of joined columns in which any leading share has that share of each modality."""
    return np.argsort(np.concatenate([np.arange(width) / width for width in widths]), kind="stable")


def fuse(parts: Sequence[Embedding]) -> Embedding:
    if len(parts) == 1:
        return parts[0]
    order = interleaving([part.width for part in parts])
    scales = zip(*(part.scales for part in parts), strict=True)
    return Embedding(*(np.hstack(one).take(order, axis=1) for one in scales))
