"""The spots that are analysed, in the order in which they are worked on."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from tissuedomains.clustering.ordering import overlaid
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.spatial.graph import Graph, joint_graph, neighbour_graph
from tissuedomains.spatial.sampling import curve_order


@dataclass(frozen=True)
class Tissue:
    rows: Ints
    """Each spot's row of the AnnData."""
    sections: list[Floats]
    """The coordinates of each section in turn. A stored result can have several, or none."""
    n_neighbours: int

    @staticmethod
    def of(coordinates: Floats, usable: Bools, n_neighbours: int) -> Tissue:
        if not len(rows := np.flatnonzero(usable)):
            return Tissue(rows, [], n_neighbours)
        rows = rows[curve_order(coordinates[rows].astype(float))]
        return Tissue(rows, [coordinates[rows].astype(float)], n_neighbours)

    @staticmethod
    def joined(parts: Sequence[Tissue], positions: Sequence[Ints]) -> Tissue:
        """`positions` are the rows that each part's AnnData has in the whole."""
        rows = [own[part.rows] for part, own in zip(parts, positions, strict=True)]
        sections = [section for part in parts for section in part.sections]
        return Tissue(np.concatenate(rows), sections, parts[0].n_neighbours)

    @property
    def coordinates(self) -> Floats:
        (only,) = self.sections
        return only

    @cached_property
    def graph(self) -> Graph:
        if not self.sections:
            return Graph(sparse.csr_array((0, 0), dtype=np.float32))
        return joint_graph([neighbour_graph(own, self.n_neighbours) for own in self.sections])

    @property
    def places(self) -> Floats:
        return overlaid(self.sections) if self.sections else np.zeros((0, 2))

    def among(self, present: Bools) -> Tissue:
        if present.all():
            return self
        sections = [self.coordinates[present]] if present.any() else []
        return Tissue(self.rows[present], sections, self.n_neighbours)
