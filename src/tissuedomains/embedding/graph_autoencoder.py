"""Proust's graph autoencoder with its contrastive loss, for any modality.

The model is `Z = L X W1`, `H = L Z W2`, with its own `W1` and `W2` for each channel. It is
linear, so neither the loss nor the principal components need the spots × features matrix `H`.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import linalg, sparse
from torch import Tensor
from torch.nn import functional

from tissuedomains.core.arrays import Floats, Matrix
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import covariance, leading_axes
from tissuedomains.embedding.sparse_product import SparseOperator
from tissuedomains.embedding.training import choose_device, minimise, uniform
from tissuedomains.spatial.graph import Graph

# Past this margin a pair's loss is below 1e-13, and its gradient would turn denormal and slow.
SETTLED_MARGIN = 30.0


class Objective:
    """The training loss of one section's features, laid out spots × (channels · features)."""

    def __init__(
        self, features: Matrix, graph: Graph, settings: Settings, device: torch.device
    ) -> None:
        self._settings = settings
        self._size = features.shape[0] * features.shape[1]
        self._convolve = SparseOperator(graph.convolution(), device)
        self._readout = SparseOperator(graph.readout(), device)
        is_sparse = sparse.issparse(features)
        self._energy = float(np.square(features.data if is_sparse else features, dtype=float).sum())
        self._features = (
            SparseOperator(features, device) if is_sparse else torch.tensor(features, device=device)
        )

    def __call__(self, weights: Sequence[Tensor], shuffle: Tensor) -> Tensor:
        encoder, decoder, scorer, bias = weights
        encoded, matched = self._project(torch.cat([encoder, decoder.mT], dim=2)).chunk(2, dim=2)
        # Shuffling the rows of X is shuffling the rows of X W1.
        latent = self._convolve(torch.stack([encoded, encoded.index_select(0, shuffle)], dim=1))
        hidden = self._convolve(latent[:, 0])
        gram = torch.einsum("nch,nck->chk", hidden, hidden)
        error = self._energy - 2 * (hidden * matched).sum() + (gram * (decoder @ decoder.mT)).sum()
        return (
            self._settings.reconstruction_weight * error / self._size
            + self._settings.contrast_weight * self._contrast(latent.relu(), scorer, bias)
        )

    def _project(self, weights: Tensor) -> Tensor:
        """Each channel's features times that channel's weights: spots × channels × width."""
        if isinstance(self._features, SparseOperator):
            return self._features(weights.transpose(0, 1))
        by_channel = self._features.unflatten(1, (len(weights), -1)).to(weights.dtype)
        return torch.einsum("ncf,cfh->nch", by_channel, weights)

    def _contrast(self, latent: Tensor, scorer: Tensor, bias: Tensor) -> Tensor:
        """Both terms. `latent` is spots × (real, shuffled) × channels × width."""
        context = functional.normalize(self._readout(latent), dim=3).sigmoid() @ scorer.T
        own = (latent * context).sum(dim=3) + bias
        crossed = (latent.flip(1) * context).sum(dim=3) + bias
        margins = torch.stack([own, -crossed]).clamp(max=SETTLED_MARGIN)
        return 2 * functional.softplus(-margins).mean()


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
    objective = Objective(features, graph, settings, device)
    n_spots, n_columns = features.shape
    encoder, decoder, _, _ = minimise(
        lambda weights: objective(
            weights, torch.as_tensor(rng.permutation(n_spots), device=device)
        ),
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
