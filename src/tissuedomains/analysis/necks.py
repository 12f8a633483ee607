"""Splitting a domain where it narrows, as between two follicles that touch: a watershed."""

import numpy as np
import pandas as pd

from tissuedomains.analysis.geometry import Territory
from tissuedomains.analysis.structures import connected_runs
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import nearest_spots
from tissuedomains.spatial.sampling import curve_order

N_NEIGHBOURS = 8
# A neck is under this share as wide as the lobes on both its sides, and narrower by this many
# spacings on each flank, which is more than the roughness of an outline.
NECK, LEAST_NARROWING = 0.6, 0.75


def lobes(ground: Territory, coordinates: Floats, labels: Ints) -> Ints:
    """Each spot's lobe, or -1 without a label. A lobe has one label."""
    order, found = curve_order(coordinates), np.empty(len(labels), int)
    found[order] = _lobes(ground, coordinates[order], labels[order])
    return found


def _lobes(ground: Territory, coordinates: Floats, labels: Ints) -> Ints:
    from scipy.cluster.hierarchy import DisjointSet

    runs = connected_runs(ground.codes)
    # An empty lumen does not narrow the structure around it.
    is_lumen = [(ground.codes.take(s) < 0) & (runs.pieces_at(s) > 0) for s in ground.crossings]
    depths = ground.nearest_border(coordinates, ~np.any(is_lumen, axis=0))[0] / ground.spacing
    spots = np.arange(len(labels))[:, None]
    beside = np.hstack([spots, nearest_spots(coordinates, N_NEIGHBOURS)[1]])
    beside = np.where(labels[beside] == labels[spots], beside, spots)
    summits = beside[spots[:, 0], depths[beside].argmax(axis=1)]
    while not np.array_equal(higher := summits[summits], summits):
        summits = higher
    first, places = np.nonzero(summits[beside] != summits[spots])
    second = beside[first, places]
    passes = pd.Series(np.minimum(depths[first], depths[second]))
    passes = passes.groupby([summits[first], summits[second]]).max().sort_values(ascending=False)
    tops, summits = np.unique(summits, return_inverse=True)
    joined, peaks = DisjointSet(tops.tolist()), depths.tolist()
    for (one, other), height in passes.items():
        lower, upper = sorted([peaks[joined[one]], peaks[joined[other]]])
        if height > min(NECK * lower, lower - LEAST_NARROWING):
            joined.merge(one, other)
            peaks[joined[one]] = upper
    found = np.full(len(labels), -1)
    roots = np.array([joined[top] for top in tops.tolist()])[summits]
    found[labels >= 0] = np.unique(roots[labels >= 0], return_inverse=True)[1]
    return found
