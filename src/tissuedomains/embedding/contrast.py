"""The graph autoencoder's two aims, solved in closed form.

Reconstruction picks a subspace: the leading principal components. The contrast then turns it
towards the directions that survive smoothing in the real tissue but not with the spots shuffled.
The covariance after shuffling has a known expectation, so no shuffle is drawn.
"""

from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Floats, Matrix
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import (
    Projection,
    covariance,
    leading_axes,
    principal_components,
)
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.autocorrelation import autocorrelation, shuffled_spread
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import (
    choose_scale,
    edge_preserving_smoother,
    shuffled_gain,
    smooth,
)

SUBSPACE = 48
SCALE_COMPONENTS = 30
FINE = lambda t: max(t - 1, 0)
COARSE = lambda t: 2 * t - 1
CONTRAST = 1.0
SPATIAL_EVIDENCE = 4.5


@dataclass(frozen=True)
class ContrastEncoder:
    projection: Projection
    """To components in units of their noise, the most spatial first."""
    variances: Floats
    n_spatial: int
    """How many principal components resemble their neighbours more than chance allows."""
    steps: int
    keeps_edges: bool

    def transform(self, features: Matrix, graph: Graph) -> Embedding:
        local = self.projection.transform(features)
        smoother = edge_preserving_smoother(graph, local) if self.keeps_edges else graph.smoother
        fine_steps, coarse_steps = FINE(self.steps), max(COARSE(self.steps), 0)
        fine = smooth(smoother, local, fine_steps)
        return Embedding(local, fine, smooth(smoother, fine, coarse_steps - fine_steps))


def fit_contrast_encoder(
    features: Matrix,
    graph: Graph,
    settings: Settings,
    *,
    keeps_edges: bool,
    rng: np.random.Generator,
) -> ContrastEncoder:
    width = max(SUBSPACE, *settings.components.values(), 0)
    projection = principal_components(features, width, rng)
    scores = projection.transform(features)
    varies = scores.var(axis=0) > 1e-8 * scores.var(axis=0).max()
    varies[0] = True
    projection, scores = (
        Projection(projection.mean, projection.loadings[:, varies]),
        scores[:, varies],
    )
    n_spatial = int(
        (autocorrelation(graph, scores) > SPATIAL_EVIDENCE * shuffled_spread(graph)).sum()
    )
    steps = settings.smoothing
    if steps is None:
        steps = choose_scale(graph, scores[:, :SCALE_COMPONENTS]).steps
    real = covariance(smooth(graph.smoother, scores, steps))
    shuffled = shuffled_gain(graph, steps, scores[:, 0]) * covariance(scores)
    rotation = leading_axes(real - CONTRAST * settings.contrast_weight * shuffled)[1]
    scores = scores @ rotation
    # The part of a spot that its neighbours do not share is noise.
    noise = np.mean(scores * (scores - graph.neighbour_mean @ scores), axis=0)
    unit = np.float32(np.sqrt(max(noise[:SCALE_COMPONENTS].mean(), 1e-20)))
    return ContrastEncoder(
        projection.then(rotation / unit), scores.var(axis=0), n_spatial, steps, keeps_edges
    )
