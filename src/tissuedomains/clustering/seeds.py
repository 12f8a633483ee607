"""From the scores of marker genes to spots that stand in for marks."""

import numpy as np

from tissuedomains.clustering.evidence import Evidence
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.autocorrelation import spatial_evidence
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.smoothing import smooth

# Moran's I, in standard deviations of that of shuffled spots.
LEAST_PATTERN = 3.0
RIDGE, RIDGE_SPOTS = 0.003, 3.0
# A seed has this share of its name's peak score, and is among this share with the clearest lead.
PEAK, HIGH, CLEAREST = 0.995, 0.25, 0.35


def marker_seeds(evidence: Evidence, scores: Floats, graph: Graph) -> Ints:
    """Each spot's name, or -1. A name whose scores form no pattern, or never lead, gets none."""
    sections = one_hot(evidence.sections, evidence.sections[-1] + 1)
    sections /= sections.sum(axis=1, keepdims=True)
    within = scores - (sections @ scores)[evidence.sections]
    names = np.flatnonzero(spatial_evidence(graph, within) > LEAST_PATTERN)
    seeds = np.full(evidence.size, -1)
    if not len(names):
        return seeds
    expected = _expected(evidence, within[:, names])
    # The embedding has no batch effects, so it sets each section's level.
    level = (sections @ expected)[evidence.sections]
    steps = 2 if evidence.section_size > 800 else 1
    clean = expected + level + smooth(evidence.smoother, within[:, names], steps)
    clean = (clean - clean.mean(axis=0)) / clean.std(axis=0)
    ranked = np.sort(np.column_stack([clean, np.zeros(evidence.size, np.float32)]), axis=1)
    best, leads = clean.argmax(axis=1), ranked[:, -1] - ranked[:, -2]
    for column, name in enumerate(names):
        own = clean[:, column]
        rows = np.flatnonzero((best == column) & (own >= HIGH * np.quantile(own, PEAK)))
        if len(rows):
            seeds[rows[leads[rows] >= np.quantile(leads[rows], 1 - CLEAREST)]] = name
    return seeds


def _expected(evidence: Evidence, scores: Floats) -> Floats:
    """The scores that all the other genes lead one to expect, which fills in dropouts."""
    rows, spaces = evidence.sample(np.zeros(0, int)), (evidence.local, evidence.fine)
    design = np.hstack([space[rows] for space in spaces])
    ridge = (RIDGE * len(rows) + RIDGE_SPOTS) * np.eye(design.shape[1], dtype=np.float32)
    slopes = np.split(np.linalg.solve(design.T @ design + ridge, design.T @ scores[rows]), 2)
    return evidence.local @ slopes[0] + evidence.fine @ slopes[1]
