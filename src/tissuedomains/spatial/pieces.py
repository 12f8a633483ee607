"""Separate pieces of tissue on one slide."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import nearest_spots

# In distances to a spot's fourth neighbour. On Visium this is a gap of two empty rows.
WIDEST_GAP = 2.2
# A crumb has less than this share of the largest piece, and goes with the nearest piece.
CRUMB = 0.05


def find_pieces(coordinates: Floats) -> Ints:
    """Each spot's piece: from 0 at the left, or at the top if the pieces lie in a column."""
    distances, neighbours = nearest_spots(coordinates, 10)
    spots, places = np.nonzero(distances <= WIDEST_GAP * np.median(distances[:, :4].max(axis=1)))
    edges = (np.ones(len(spots), bool), (spots, neighbours[spots, places]))
    pieces = connected_components(sparse.csr_array(edges, (len(distances),) * 2), False)[1]
    sizes = np.bincount(pieces)
    whole = sizes[pieces] >= CRUMB * sizes.max()
    pieces[~whole] = pieces[whole][KDTree(coordinates[whole]).query(coordinates[~whole])[1]]
    pieces = np.unique(pieces, return_inverse=True)[1]
    centres = [np.bincount(pieces, axis) / np.bincount(pieces) for axis in coordinates.T[:2]]
    return np.argsort(np.argsort(max(centres, key=np.ptp)))[pieces]
