"""Numbering domains in the tissue's order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph

# Domains form a chain if this share of their borders lies between consecutive ones.
CHAIN = 0.8


def overlaid(sections: Sequence[Floats]) -> Floats:
    """Every section's x and y, moved to one centre and scaled to one size."""
    centred = [own[:, :2] - own[:, :2].mean(axis=0) for own in sections]
    return np.vstack([own / max(np.sqrt(own.var(axis=0).sum()), 1e-30) for own in centred])


@dataclass(frozen=True)
class Layout:
    """Where some groups of spots lie. Each array has a row for each group."""

    sizes: Floats
    borders: Floats
    bearings: Floats
    """The sums of x, y and the distance from the centre, each less its mean."""
    leading: Floats
    """The sum of the leading component."""

    @classmethod
    def of(cls, members: Floats, places: Floats, graph: Graph, points: Floats) -> Self:
        """`places` are `overlaid` coordinates."""
        bearings = np.column_stack([places, np.hypot(*places.T)])
        return cls(
            members.sum(axis=1, dtype=float),
            (members @ (graph.adjacency @ members.T)).astype(float),
            members @ (bearings - bearings.mean(axis=0)),
            members @ points[:, 0].astype(float),
        )

    def regroup(self, groups: Ints) -> Self:
        merge = one_hot(groups, groups.max() + 1)
        borders = merge @ self.borders @ merge.T
        return type(self)(merge @ self.sizes, borders, merge @ self.bearings, merge @ self.leading)

    def ranks(self) -> Ints:
        """A numbering in which groups that touch are close, from the top, the left or the centre.

        It follows the Fiedler vector of the graph of borders, and so curved layers too. Where the
        groups form no chain, that would change with the seed, so the leading component ranks them.
        """
        if len(self.sizes) == 1:
            return np.zeros(1, int)
        landmarks = self.bearings / self.sizes[:, None]
        borders = self.borders * (1 - np.eye(len(self.sizes)))
        # Faint ties by distance join separate pieces of tissue.
        nearness = np.exp(-np.linalg.norm(landmarks[:, None] - landmarks, axis=2))
        ties = borders + 1e-3 * (borders.mean() + 1) * nearness
        scale = ties.sum(axis=1) ** -0.5
        order = self._order(scale * np.linalg.eigh(scale[:, None] * ties * scale)[1][:, -2])
        if 2 * borders[order[:-1], order[1:]].sum() < CHAIN * borders.sum():
            order = self._order(self.leading / self.sizes)
        return np.argsort(order)

    def _order(self, values: Floats) -> Ints:
        """By the values, so that they rise along the bearing that they follow most."""
        trends = values @ self.bearings
        return np.argsort(values * np.sign(trends[np.abs(trends).argmax()] or 1), kind="stable")


def in_tissue_order(domains: Domains, places: Floats, graph: Graph, points: Floats) -> Domains:
    return domains.regroup(Layout.of(domains.members, places, graph, points).ranks())
