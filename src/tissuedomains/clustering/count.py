"""Scoring each possible number of domains."""

from collections.abc import Sequence

import numpy as np

from tissuedomains.clustering.merging import Clusters, whiten
from tissuedomains.clustering.mixture import second_moment
from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.sampling import spread_sample

SILHOUETTE_SAMPLE = 4000
AMPLE_SPOTS = 5000


def silhouettes(points: Floats, labellings: Sequence[Ints]) -> list[float]:
    """The mean silhouette width of each labelling, on a sample of the points."""
    from sklearn.metrics import pairwise_distances, silhouette_score

    rows = spread_sample(points[:, 0], SILHOUETTE_SAMPLE)
    distances = pairwise_distances(points[rows])
    return [
        float(silhouette_score(distances, own, metric="precomputed"))
        if 1 < len(np.unique(own)) < len(own)
        else -1.0
        for own in (labels[rows] for labels in labellings)
    ]


def count_merits(
    members: Floats, cuts: Sequence[Ints], points: Floats, graph: Graph
) -> list[float]:
    """The share of the best fit that each cut of the leaves reaches, less a price for its domains.

    Fit stops rising at the true count if the tissue has one. Where it keeps rising, the price
    decides. That is higher for a small section, whose noise is easier to fit.
    """
    whitened = whiten(points)
    leaves, moment = Clusters.of(members[None], whitened, graph), second_moment(whitened)
    fits = [_fit(leaves.regroup(cut[None]), moment) for cut in cuts]
    reached = np.maximum.accumulate(np.maximum(fits, 0))
    counts = np.array([cut.max() + 1 for cut in cuts])
    price = constants.PRICE * counts**1.5 / min(len(points), AMPLE_SPOTS) ** 0.4
    return (reached / max(reached[-1], 1e-9) - price).tolist()


def _fit(clusters: Clusters, moment: Floats) -> float:
    """Domains should be tight in the components, and a spot should predict its neighbours'."""
    sizes, contacts = clusters.sizes[0], clusters.borders[0] + 1e-9
    total = moment + 1e-2 * np.eye(len(moment))
    within = total - clusters.means[0].T @ clusters.sums[0] / sizes.sum()
    tightness = (np.linalg.slogdet(total)[1] - np.linalg.slogdet(within)[1]) / 2
    surprise = -(contacts * np.log(contacts / sizes[:, None])).sum() / sizes.sum()
    return float(tightness - 1.4 * surprise)
