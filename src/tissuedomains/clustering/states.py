"""Describing a spot by the kinds of spots around it, which is what a niche of cells is."""

from dataclasses import dataclass, replace

import numpy as np

from tissuedomains.clustering.kmeans import nearest_centre
from tissuedomains.core.arrays import Floats
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import smooth


@dataclass(frozen=True)
class States:
    centres: Floats
    """In the unsmoothed components. Among single cells they are roughly the cell types."""
    steps: int

    def described(self, embedding: Embedding, graph: Graph) -> Embedding:
        """With its `mix`. Roots of the shares give rare and common states the same noise."""
        states = nearest_centre(embedding.local, self.centres)
        own = np.eye(len(self.centres), dtype=np.float32)[states]
        shares = smooth(graph.smoother, own, self.steps)
        return replace(embedding, mix=np.sqrt(shares.clip(0, out=shares), out=shares))
