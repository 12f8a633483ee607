"""Proust's graph autoencoder with its contrastive loss, for any modality.

The model is `Z = L X W1`, `H = L Z W2`, with its own `W1` and `W2` for each channel. It is
linear, so neither the loss nor the principal components need the spots × features matrix `H`.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor

from tissuedomains.core.arrays import Floats, Matrix
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import covariance, leading_axes
from tissuedomains.embedding.sparse_product import SparseOperator
from tissuedomains.embedding.training import choose_device, minimise, send, uniform
from tissuedomains.spatial.graph import Graph

# Past this margin a pair's loss is below 1e-13, and its gradient would turn denormal and slow.
SETTLED_MARGIN = 30.0

type Operator = Callable[[Tensor], Tensor]


class _Term(NamedTuple):
    """One contrast term's gradients. That of the other view is `crossed * keys`."""

    own: Tensor
    crossed: Tensor
    keys: Tensor
    scorer: Tensor
    bias: Tensor


class Gradients:
    """The gradients of the training loss, for features laid out spots × (channels · features).

    They are written out, which spares the loss itself and most of the temporary arrays.
    """

    def __init__(
        self, features: Matrix, graph: Graph, settings: Settings, device: torch.device
    ) -> None:
        self._error_weight = 2 * settings.reconstruction_weight / math.prod(features.shape)
        self._contrast_weight = settings.contrast_weight
        # `L` is symmetric, and so is its own transpose.
        self._convolve = SparseOperator(graph.convolution(), device)
        self._readout, self._readout_back = _both_ways(graph.readout(), device)
        self._project, self._project_back = _both_ways(features, device)

    def __call__(self, weights: Sequence[Tensor], shuffle: Tensor) -> list[Tensor]:
        encoder, decoder, scorer, bias = weights
        encoded = self._project(encoder.transpose(0, 1))
        # Shuffling the rows of X is shuffling the rows of X W1.
        real, shuffled = self._convolve(encoded), self._convolve(encoded.index_select(0, shuffle))
        d_hidden, d_decoder = self._reconstruction(self._convolve(real), decoder)
        real, shuffled = real.relu_(), shuffled.relu_()
        first = self._contrast(real, shuffled, scorer, bias)
        second = self._contrast(shuffled, real, scorer, bias)
        d_real = first.own.addcmul_(second.keys, second.crossed).mul_(real.sign_())
        d_shuffled = second.own.addcmul_(first.keys, first.crossed).mul_(shuffled.sign_())
        d_real.add_(self._convolve(d_hidden), alpha=self._error_weight)
        d_encoded = encoded.index_copy_(0, shuffle, self._convolve(d_shuffled))
        return [
            self._project_back(d_encoded.add_(self._convolve(d_real))).transpose(0, 1),
            d_decoder.mul_(self._error_weight),
            first.scorer + second.scorer,
            first.bias + second.bias,
        ]

    def _reconstruction(self, hidden: Tensor, decoder: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of ‖X − U W2‖² / 2. `U` is spots × channels × width."""
        by_channel = hidden.transpose(0, 1)
        d_hidden = (by_channel @ (decoder @ decoder.mT)).transpose(0, 1)
        d_decoder = by_channel.mT @ by_channel @ decoder
        return (
            d_hidden.sub_(self._project(decoder.permute(2, 0, 1))),
            d_decoder.sub_(self._project_back(hidden).permute(1, 2, 0)),
        )

    def _contrast(self, own: Tensor, other: Tensor, scorer: Tensor, bias: Tensor) -> _Term:
        """The term that tells `own` from `other`, by the context of `own`. Both are `ReLU(Z)`."""
        unit = self._readout(own)
        scale = _dot(unit, unit).clamp_(min=1e-24).rsqrt_()
        context = unit.mul_(scale).sigmoid()
        keys, weight = context @ scorer.T, self._contrast_weight / (2 * scale.numel())
        d_matched = _doubt(_dot(own, keys) + bias).mul_(-weight)
        d_crossed = _doubt(-_dot(other, keys) - bias).mul_(weight)
        d_keys = (other * d_crossed).addcmul_(own, d_matched)
        d_scorer = d_keys.flatten(0, 1).T @ context.flatten(0, 1)
        d_unit = (d_keys @ scorer).mul_(context.addcmul_(context, context, value=-1))
        d_unit.addcmul_(unit, _dot(unit, d_unit), value=-1).mul_(scale)
        d_own = self._readout_back(d_unit).addcmul_(keys, d_matched)
        return _Term(d_own, d_crossed, keys, d_scorer, (d_matched + d_crossed).sum()[None])


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.vecdot(first, second)[..., None]


def _doubt(margins: Tensor) -> Tensor:
    """How fast the binary cross-entropy falls as the margin grows."""
    return margins.clamp_(max=SETTLED_MARGIN).neg_().sigmoid_()


def _both_ways(matrix: Matrix, device: torch.device) -> tuple[Operator, Operator]:
    """A matrix's product, and its transpose's. Each channel of a dense one has its own."""
    if sparse.issparse(matrix):
        return SparseOperator(matrix, device), SparseOperator(matrix.T, device)
    dense = torch.tensor(matrix, device=device)

    def product(operand: Tensor, *axes: int) -> Tensor:
        blocks = dense.to(operand.dtype).unflatten(1, (operand.shape[1], -1)).permute(*axes)
        # With the thin factor on the left, this is four times as fast.
        return (operand.permute(1, 2, 0) @ blocks).permute(2, 0, 1).contiguous()

    return lambda weights: product(weights, 1, 2, 0), lambda rows: product(rows, 1, 0, 2)


def starting_weights(
    n_channels: int, n_features: int, width: int, rng: np.random.Generator
) -> list[Floats]:
    """Xavier-uniform encoder, decoder and bilinear scorer, and the scorer's bias."""
    bound = (6 / (n_features + width)) ** 0.5
    return [
        uniform(rng, bound, n_channels, n_features, width),
        uniform(rng, bound, n_channels, width, n_features),
        uniform(rng, (6 / (width * width + width)) ** 0.5, width, width),
        np.zeros(1, np.float32),
    ]


def fit_graph_autoencoder(
    features: Matrix,
    graph: Graph,
    settings: Settings,
    *,
    n_channels: int,
    width: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Floats:
    """Train on `features`, which must be dense if there are several channels.

    Returns the loadings that take `L L X` to the principal components of `H`.
    """
    device = choose_device(settings.device, 4.0 * features.size * width * settings.graph_steps)
    gradients = Gradients(features, graph, settings, device)
    n_spots, n_columns = features.shape
    encoder, decoder, _, _ = minimise(
        lambda weights: gradients(weights, send(rng.permutation(n_spots), device)),
        starting_weights(n_channels, n_columns // n_channels, width, rng),
        n_steps=settings.graph_steps,
        learning_rate=settings.learning_rate,
        device=device,
        progress=progress,
    )
    return from_weights(features, graph, linalg.block_diag(*encoder), linalg.block_diag(*decoder))


def from_weights(features: Matrix, graph: Graph, encoder: Floats, decoder: Floats) -> Floats:
    convolution = graph.convolution()
    # With W2ᵀ = Q R, the rows of H are those of L L X W1 Rᵀ in the orthonormal basis Q.
    loadings = encoder @ np.linalg.qr(decoder.T).R.T
    reconstruction = convolution @ (convolution @ (features @ loadings))
    return loadings @ leading_axes(covariance(reconstruction))[1]
