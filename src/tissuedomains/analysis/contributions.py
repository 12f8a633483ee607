"""How much each modality sets each domain apart."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.clustering.mixture import second_moment
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph


def modality_shares(
    points: Floats, owners: Sequence[str], labels: Ints, count: int, graph: Graph
) -> pd.DataFrame:
    """Domains × modalities, with rows that sum to 1.

    Each border of a domain is split by the squared difference across it in each modality's
    components, in within-domain standard deviations. Borders count by their length.
    """
    if len(set(owners)) == 1:
        return pd.DataFrame({owners[0]: np.ones(count)})
    members = one_hot(labels, count)
    sizes = members.sum(axis=1, keepdims=True).clip(1)
    means = (members @ points).astype(float) / sizes
    within = np.diag(second_moment(points - means[labels].astype(points.dtype)))
    gaps = np.square(means[:, None] - means) / (within + 0.1 * within.mean() + 1e-30)
    gaps /= gaps.sum(axis=2, keepdims=True) + 1e-30
    borders = members @ (graph.adjacency @ members.T) + 1e-3
    by_column = pd.DataFrame(np.einsum("ab,abc->ca", borders, gaps) + 1e-12, index=owners)
    by_modality = by_column.groupby(level=0, sort=False).sum().T
    return by_modality.div(by_modality.sum(axis=1), axis=0)
