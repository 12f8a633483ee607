"""How far each spot's label can be trusted."""

import numpy as np

from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.core.arrays import Floats
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import edge_preserving_smoother, smooth

REACH = 6


def confidence(domains: Domains, graph: Graph, image: Floats) -> Floats:
    """The geometric mean of a spot's support and of the mean support in its domain.

    Support is the domain's probability around the spot. It does not fall at a border that the
    `image` components show sharply, so a small deposit can be certain.
    """
    smoother = edge_preserving_smoother(graph, image) if image.size else graph.smoother
    nearby = smooth(smoother, np.ascontiguousarray(domains.probabilities.T), REACH)
    support = nearby[np.arange(len(nearby)), domains.labels]
    typical = np.bincount(domains.labels, support) / np.bincount(domains.labels).clip(1)
    return np.sqrt(support * typical[domains.labels]).clip(0, 1)
