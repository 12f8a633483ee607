"""How far each spot's label can be trusted."""

from collections.abc import Iterable, Iterator

import numpy as np

from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import spans
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import edge_preserving_smoother, smooth

SPOTS_AT_A_TIME = 16384


def confidences(
    domains: Domains, votes: Floats | None, groupings: Iterable[Ints], graph: Graph, image: Floats
) -> Iterator[Floats]:
    """Yield each spot's confidence, for each way of grouping the domains.

    Its support for a domain is how often the partitions put its neighbourhood with that domain's
    spots. Confidence is the geometric mean of its own domain's support, against that of the firmest
    domain, and of that domain's share of all its support. Neighbours across a sharp edge in the
    `image` components do not count, so a small deposit can be certain.
    """
    votes = domains.probabilities.T if votes is None else votes
    parts = spans(len(votes), SPOTS_AT_A_TIME)
    sums = sum(one_hot(domains.labels[span], domains.count) @ votes[span] for span in parts)
    sizes = np.bincount(domains.labels, minlength=domains.count).astype(np.float32)
    smoother = edge_preserving_smoother(graph, image) if image.size else graph.smoother
    totals = np.vstack([votes[span] @ np.transpose(sums) for span in parts])
    totals = smooth(smoother, totals, constants.CONFIDENCE_STEPS)
    for groups in groupings:
        merge = one_hot(groups, groups.max() + 1)
        merge /= np.maximum(merge @ sizes, 1)[:, None]
        firmest, found = np.square(merge @ sums).sum(axis=1).max(), np.empty(len(votes), np.float32)
        for span in parts:
            support = (merge @ totals[span].T).clip(1e-3)
            own = np.take_along_axis(support, groups[domains.labels[None, span]], axis=0)[0]
            rivals = ((support / own) ** constants.CONFIDENCE_POWER).sum(axis=0)
            found[span] = np.sqrt(np.minimum(own / firmest, 1) / rivals)
        yield found
