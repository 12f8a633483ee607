"""Numbering domains in the tissue's order."""

import numpy as np

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph


def tissue_order(members: Floats, coordinates: Floats, graph: Graph) -> Ints:
    """An order in which domains that touch are close, from the top, the left or the centre.

    It is the Fiedler vector of the graph of borders, which follows curved layers too.
    """
    if len(members) == 1:
        return np.zeros(1, int)
    sizes = members.sum(axis=1, dtype=float)
    places = coordinates[:, :2] - coordinates[:, :2].mean(axis=0)
    places /= max(np.sqrt(places.var(axis=0).sum()), 1e-30)
    landmarks = members @ np.column_stack([places, np.hypot(*places.T)]) / sizes[:, None]
    borders = (members @ (graph.adjacency @ members.T)).astype(float)
    np.fill_diagonal(borders, 0)
    # Faint ties by distance join separate pieces of tissue.
    nearness = np.exp(-np.linalg.norm(landmarks[:, None] - landmarks, axis=2))
    ties = borders + 1e-3 * (borders.mean() + 1) * nearness
    scale = ties.sum(axis=1) ** -0.5
    position = scale * np.linalg.eigh(scale[:, None] * ties * scale)[1][:, -2]
    trends = (sizes * (position - np.average(position, weights=sizes))) @ landmarks
    return np.argsort(position * np.sign(trends[np.abs(trends).argmax()] or 1), kind="stable")
