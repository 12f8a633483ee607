"""A trained graph autoencoder at work. It is linear, so this needs no PyTorch."""

from dataclasses import dataclass

from tissuedomains.core.arrays import Floats
from tissuedomains.embedding.components import Projection, informative_rank
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.graph import Graph


@dataclass(frozen=True)
class ConvolutionEncoder:
    """Takes the features times the autoencoder's loadings to the components of `H`."""

    projection: Projection
    mean: Floats
    variances: Floats

    @property
    def n_spatial(self) -> int:
        return len(self.mean)

    def transform(self, scores: Floats, graph: Graph, width: int | None = None) -> Embedding:
        mean = self.mean[:width]
        components = (
            _twice_convolved(self.projection.leading(width).transform(scores), graph) - mean
        )
        return Embedding(components, components, components)


def fit_convolution_encoder(scores: Floats, graph: Graph) -> ConvolutionEncoder:
    components = _twice_convolved(scores, graph)
    components = components[:, : informative_rank(components)]
    kept = Projection.first_columns(scores.shape[1], components.shape[1])
    return ConvolutionEncoder(kept, components.mean(axis=0), components.var(axis=0))


def _twice_convolved(scores: Floats, graph: Graph) -> Floats:
    convolution = graph.convolution()
    return convolution @ (convolution @ scores)
