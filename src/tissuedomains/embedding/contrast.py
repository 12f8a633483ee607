"""The graph autoencoder's two aims, solved in closed form.

Reconstruction picks a subspace: the leading principal components, and those of small areas. The
contrast then turns it towards the directions that survive smoothing in the real tissue but not
with the spots shuffled.
The covariance after shuffling has a known expectation, so no shuffle is drawn.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats, Ints, Matrix, Sparse
from tissuedomains.core.parallel import spans
from tissuedomains.embedding.components import (
    Projection,
    covariance,
    filtered_axes,
    informative_rank,
    leading_axes,
)
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.autocorrelation import autocorrelation, spatial_evidence
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import (
    edge_preserving_smoother,
    shuffled_gain,
    smooth,
    smooth_into,
    stands_out,
)

SPOTS_AT_A_TIME = 16384


@dataclass(frozen=True)
class ContrastEncoder:
    projection: Projection
    """To components in units of their noise, the most spatial first."""
    variances: Floats
    n_spatial: int
    """How many principal components have more structure than chance allows."""
    fine_steps: Ints
    coarse_steps: Ints
    """Each component's smoothing."""
    keeps_edges: bool

    def transform(self, scores: Floats, graph: Graph, width: int | None = None) -> Embedding:
        """The leading `width` components, or all."""
        projection = self.projection if self.keeps_edges else self.projection.leading(width)
        local = np.empty((len(scores), projection.loadings.shape[1]), scores.dtype)
        for span in spans(len(scores), SPOTS_AT_A_TIME):
            local[span] = projection.transform(scores[span])
        smoother, local = _smoother(graph, local, self.keeps_edges), local[:, :width]
        fine, coarse = np.empty_like(local, np.float32), np.empty_like(local)
        targets = [(self.fine_steps[:width], fine), (self.coarse_steps[:width], coarse)]
        smooth_into(smoother, local, targets)
        return Embedding(local, fine, coarse)


def n_smoothed_axes(projection: Projection, n_spots: int) -> int:
    n_features, width = projection.loadings.shape
    return min(n_spots // constants.SPOTS_PER_AXIS, constants.SMOOTHED_AXES, n_features - width)


def with_smoothed_axes(
    projection: Projection, features: Matrix, graph: Graph, batches: Ints
) -> Projection:
    """Append the components of the smoothed features, which show what is too faint for one spot."""
    count = n_smoothed_axes(projection, features.shape[0])
    areas = aslinearoperator(graph.smoother) ** constants.SMOOTHED_STEPS
    axes = filtered_axes(features, areas, projection.loadings, count, batches)
    return Projection(projection.mean, np.linalg.qr(np.hstack([projection.loadings, axes]))[0])


def fit_contrast_encoder(
    scores: Floats, graph: Graph, steps: int, contrast: float, *, keeps_edges: bool
) -> ContrastEncoder:
    rank = informative_rank(scores)
    projection = Projection(scores.mean(axis=0), np.eye(scores.shape[1], rank, dtype=np.float32))
    scores = projection.transform(scores)
    # Smoothed axes are chosen for looking spatial, so they are no evidence.
    principal = scores[:, : constants.SUBSPACE]
    is_spatial = spatial_evidence(graph, principal) > constants.SPATIAL_EVIDENCE
    if keeps_edges:
        is_spatial |= stands_out(graph, principal)
    if contrast and (reach := min(steps, constants.MOST_STEPS // 2)):
        real = covariance(smooth(_smoother(graph, scores, keeps_edges), scores, reach))
        shuffled = shuffled_gain(graph, reach, scores[:, 0]) * covariance(scores)
        rotation = leading_axes(real - contrast * shuffled)[1]
        projection, scores = projection.then(rotation), scores @ rotation
    noisiness = 1 - autocorrelation(graph, scores).clip(0, 1)
    unit = _noise(scores[:, : constants.LEAD_COMPONENTS], graph, keeps_edges)
    return ContrastEncoder(
        Projection(projection.mean, projection.loadings / unit),
        scores.var(axis=0),
        int(is_spatial.sum()),
        np.rint(constants.FINE_SHARE * steps * noisiness).astype(int),
        np.full(rank, steps),
        keeps_edges,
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
