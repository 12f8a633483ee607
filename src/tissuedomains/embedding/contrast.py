"""The graph autoencoder's two aims, solved in closed form.

Reconstruction picks a subspace: the leading principal components, and those of small areas. The
contrast then turns it towards the directions that survive smoothing in the real tissue but not
with the spots shuffled.
The covariance after shuffling has a known expectation, so no shuffle is drawn.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from tissuedomains.core.arrays import Floats, Ints, Matrix, Sparse
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import (
    Projection,
    covariance,
    filtered_axes,
    informative_rank,
    leading_axes,
    principal_components,
)
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.autocorrelation import autocorrelation, shuffled_spread
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import (
    LeaveOneOut,
    edge_preserving_smoother,
    shuffled_gain,
    smooth,
    stands_out,
)

SUBSPACE = 48
POOLED_AXES = 20
SMOOTHED_AXES, SMOOTHED_STEPS = 10, 2
# With fewer spots, a smoothed axis would mostly fit noise.
SPOTS_PER_AXIS = 400
SCALE_COMPONENTS = 30
# In standard deviations of Moran's I among shuffled spots.
SPATIAL_EVIDENCE = 4.5


@dataclass(frozen=True)
class ContrastEncoder:
    projection: Projection
    """To components in units of their noise, the most spatial first."""
    variances: Floats
    n_spatial: int
    """How many principal components have more structure than chance allows."""
    steps: Ints
    """Each component's smoothing."""
    keeps_edges: bool

    @property
    def facts(self) -> dict[str, Any]:
        return {"smoothing_steps": self.steps[:8].tolist()}

    def transform(self, scores: Floats, graph: Graph, width: int | None = None) -> Embedding:
        """The leading `width` components, or all."""
        projection = self.projection if self.keeps_edges else self.projection.leading(width)
        local = projection.transform(scores)
        smoother = _smoother(graph, local, self.keeps_edges)
        local, steps = local[:, :width], self.steps[:width]
        fine = smooth(smoother, local, np.maximum(steps - 1, 0))
        return Embedding(local, fine, smooth(smoother, fine, steps))


def subspace(
    features: Matrix, settings: Settings, rng: np.random.Generator, batches: Ints | None = None
) -> Projection:
    """From features to the scores that the encoder takes."""
    width = max(SUBSPACE, *settings.components.values(), 0)
    return principal_components(features, width, rng, batches)


def with_pooled_axes(
    projection: Projection, pooled: Sequence[Floats], rng: np.random.Generator
) -> Projection:
    """Put the components of each section's small areas first.

    In single cells with few counts, noise hides a faint or rare domain from the components of the
    cells themselves.
    """
    centred = np.vstack([areas - areas.mean(axis=0) for areas in pooled])
    axes = principal_components(centred, POOLED_AXES, rng).loadings
    joined = np.linalg.qr(np.hstack([axes, projection.loadings]))[0]
    return Projection(projection.mean, joined[:, : projection.loadings.shape[1]].copy())


def n_smoothed_axes(projection: Projection, n_spots: int) -> int:
    n_features, width = projection.loadings.shape
    return min(n_spots // SPOTS_PER_AXIS, SMOOTHED_AXES, n_features - width)


def with_smoothed_axes(
    projection: Projection, features: Matrix, graph: Graph, batches: Ints
) -> Projection:
    """Append the components of the smoothed features, which show layers too faint for one spot."""
    count = n_smoothed_axes(projection, features.shape[0])
    areas = aslinearoperator(graph.smoother) ** SMOOTHED_STEPS
    axes = filtered_axes(features, areas, projection.loadings, count, batches)
    return Projection(projection.mean, np.linalg.qr(np.hstack([projection.loadings, axes]))[0])


def fit_contrast_encoder(
    scores: Floats, graph: Graph, settings: Settings, *, keeps_edges: bool
) -> ContrastEncoder:
    rank = informative_rank(scores)
    projection = Projection(scores.mean(axis=0), np.eye(scores.shape[1], rank, dtype=np.float32))
    scores = projection.transform(scores)
    is_spatial = autocorrelation(graph, scores) > SPATIAL_EVIDENCE * shuffled_spread(graph)
    if keeps_edges:
        is_spatial |= stands_out(graph, scores)
    # Smoothed axes are chosen for looking spatial, so they are no evidence.
    is_spatial = is_spatial[:SUBSPACE]
    trial = LeaveOneOut(graph, scores[:, 0])
    if settings.contrast_weight:
        reach = settings.smoothing or trial.best_scale(scores[:, :SCALE_COMPONENTS], 1).steps
        real = covariance(smooth(_smoother(graph, scores, keeps_edges), scores, reach))
        shuffled = shuffled_gain(graph, reach, scores[:, 0]) * covariance(scores)
        rotation = leading_axes(real - settings.contrast_weight * shuffled)[1]
        projection, scores = projection.then(rotation), scores @ rotation
    if settings.smoothing is None:
        steps = trial.best_scale(scores).by_column
    else:
        steps = np.full(rank, settings.smoothing)
    unit = _noise(scores[:, :SCALE_COMPONENTS], graph, keeps_edges)
    projection = Projection(projection.mean, projection.loadings / unit)
    return ContrastEncoder(
        projection, scores.var(axis=0), int(is_spatial.sum()), steps, keeps_edges
    )


def _smoother(graph: Graph, scores: Floats, keeps_edges: bool) -> Sparse:
    return edge_preserving_smoother(graph, scores) if keeps_edges else graph.smoother


def _noise(scores: Floats, graph: Graph, keeps_edges: bool) -> Floats:
    """The size of what a spot does not share with its neighbours. A sharp edge is not noise."""
    if keeps_edges:
        unshared = scores - edge_preserving_smoother(graph, scores) @ scores
    else:
        unshared = scores - graph.neighbour_mean @ scores
    variance = np.mean(unshared * (unshared if keeps_edges else scores))
    return np.sqrt(np.maximum(variance, 1e-4 * scores.var() + 1e-20), dtype=np.float32)
