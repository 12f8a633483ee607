"""Describing a spot by the kinds of spots around it, which is what a niche of cells is."""

from dataclasses import dataclass, replace

import numpy as np

from tissuedomains.clustering.kmeans import nearest_centre
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import spans
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import smooth_into

SPOTS_AT_A_TIME = 16384


@dataclass(frozen=True)
class States:
    centres: Floats
    """In the unsmoothed components. Among single cells they are roughly the cell types."""
    steps: int

    def described(self, embedding: Embedding, graph: Graph) -> Embedding:
        """With its `mix`. Roots of the shares give rare and common states the same noise."""
        states = nearest_centre(embedding.local, self.centres)
        mix = np.eye(len(self.centres), dtype=np.float16)[states]
        smooth_into(graph.smoother, mix, [(self.steps, mix)])
        for span in spans(len(mix), SPOTS_AT_A_TIME):
            mix[span] = np.sqrt(mix[span].astype(np.float32).clip(0))
        return replace(embedding, mix=mix)
