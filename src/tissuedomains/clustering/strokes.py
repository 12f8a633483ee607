"""Marks as strokes: connected spots with one name."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tissuedomains.core.arrays import Bools, Ints, Sparse

MOST_MARKS = 300


@dataclass(frozen=True)
class Strokes:
    """A row for each marked spot."""

    rows: Ints
    names: Ints
    strokes: Ints

    def where(self, chosen: Bools | Ints) -> Strokes:
        return Strokes(self.rows[chosen], self.names[chosen], self.strokes[chosen])

    def thinned(self, size: int = MOST_MARKS) -> Strokes:
        """About `size` marks. A long stroke or a common name must not drown a short or rare one."""
        if len(self.rows) <= size:
            return self
        claims = np.bincount(self.strokes)[self.strokes] ** -0.5
        claims /= np.sqrt(np.bincount(self.names, claims)[self.names])
        order = np.lexsort([self.strokes, self.names])
        ends = np.cumsum(claims[order])
        picks = np.searchsorted(ends, (np.arange(size) + 0.5) * ends[-1] / size)
        firsts = np.unique(self.names, return_index=True)[1]
        lacking = firsts[~np.isin(self.names[firsts], self.names[order[picks]])]
        return self.where(np.union1d(order[picks], lacking))

    def folds(self, count: int) -> Ints:
        """Deal the strokes out to folds. A name's only stroke cannot be spared, and gets -1."""
        _, firsts, codes = np.unique(self.strokes, return_index=True, return_inverse=True)
        names = self.names[firsts]
        has_others = np.bincount(names)[names] > 1
        turns = np.argsort(np.lexsort([names, ~has_others]))
        return np.where(has_others, turns % count, -1)[codes]


def find_strokes(marks: Ints, neighbours: Sparse) -> Strokes:
    """`marks` is each spot's name as a code, or -1."""
    rows = np.flatnonzero(marks >= 0)
    edges, names = neighbours[rows][:, rows].tocoo(), marks[rows].astype(int)
    same = names[edges.row] == names[edges.col]
    joins = sparse.csr_array((edges.data[same], (edges.row[same], edges.col[same])), edges.shape)
    return Strokes(rows, names, connected_components(joins, directed=False)[1])
