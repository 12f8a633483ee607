"""Numbering domains in the tissue's order."""

from collections.abc import Sequence

import numpy as np

from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph

# Domains form a chain if this share of their borders lies between consecutive ones.
CHAIN = 0.8


def overlaid(sections: Sequence[Floats]) -> Floats:
    """Every section's x and y, moved to one centre and scaled to one size."""
    centred = [own[:, :2] - own[:, :2].mean(axis=0) for own in sections]
    return np.vstack([own / max(np.sqrt(own.var(axis=0).sum()), 1e-30) for own in centred])


def in_tissue_order(domains: Domains, places: Floats, graph: Graph, points: Floats) -> Domains:
    return domains.regroup(np.argsort(tissue_order(domains.members, places, graph, points)))


def tissue_order(members: Floats, places: Floats, graph: Graph, points: Floats) -> Ints:
    """An order in which domains that touch are close, from the top, the left or the centre.

    It is the Fiedler vector of the graph of borders, which follows curved layers too.
    Where the domains form no chain, that order would change with the seed, so they are ranked by
    the leading component of `points`. `places` are `overlaid` coordinates.
    """
    if len(members) == 1:
        return np.zeros(1, int)
    sizes = members.sum(axis=1, dtype=float)
    bearings = np.column_stack([places, np.hypot(*places.T)])
    landmarks = members @ bearings / sizes[:, None]
    borders = (members @ (graph.adjacency @ members.T)).astype(float)
    np.fill_diagonal(borders, 0)
    # Faint ties by distance join separate pieces of tissue.
    nearness = np.exp(-np.linalg.norm(landmarks[:, None] - landmarks, axis=2))
    ties = borders + 1e-3 * (borders.mean() + 1) * nearness
    scale = ties.sum(axis=1) ** -0.5
    position = scale * np.linalg.eigh(scale[:, None] * ties * scale)[1][:, -2]
    order = np.argsort(position * _direction(position @ members, bearings), kind="stable")
    if 2 * borders[order[:-1], order[1:]].sum() >= CHAIN * borders.sum():
        return order
    leading = points[:, 0] * _direction(points[:, 0], bearings)
    return np.argsort(members @ leading / sizes, kind="stable")


def _direction(values: Floats, bearings: Floats) -> float:
    """The sign that makes the spots' values rise along the bearing that they follow most."""
    trends = (values - values.mean()) @ bearings
    return np.sign(trends[np.abs(trends).argmax()] or 1)
