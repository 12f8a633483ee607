"""Seurat v3's ranking of genes by variance beyond what their mean explains."""

import numpy as np

from tissuedomains.core.arrays import Floats, Sparse
from tissuedomains.embedding.scaling import column_moments

LOESS_SPAN = 0.3
LOESS_KNOTS = 64


def standardised_variance(counts: Sparse) -> Floats:
    n_spots, n_genes = counts.shape
    means, variances = column_moments(counts)
    varies = variances > 0
    if not varies.any():
        return variances
    expected = np.ones(n_genes)
    expected[varies] = 10 ** loess(np.log10(means[varies]), np.log10(variances[varies]))
    ceilings = means + np.sqrt(expected * n_spots)
    # Few counts pass their ceiling, so those are corrected and the rest not summed again.
    over = np.flatnonzero(counts.data > ceilings.astype(np.float32).take(counts.indices))
    genes = counts.indices[over]
    excess = np.square(counts.data[over] - means[genes]) - expected[genes] * n_spots
    return (variances - np.bincount(genes, excess, n_genes) / (n_spots - 1)) / expected


def loess(x: Floats, y: Floats) -> Floats:
    """Local quadratic regression with tricube weights, fitted at knots and interpolated."""
    levels = np.linspace(0, 1, LOESS_KNOTS)
    knots = np.unique(np.concatenate([np.quantile(x, levels), x.min() + levels * np.ptp(x)]))
    reach = min(max(int(LOESS_SPAN * len(x)), 4), len(x) - 1)
    order = np.argsort(x)
    ranked, values, fitted = x[order], y[order], []
    # The nearest points are a run. This is where the next run takes over from each.
    turns = (ranked[: -reach - 1] + ranked[reach + 1 :]) / 2
    for knot, start in zip(knots, np.searchsorted(turns, knots), strict=True):
        offsets = ranked[start : start + reach + 1] - knot
        scaled = offsets / (np.abs(offsets).max() + 1e-9)
        cube = 1 - np.abs(scaled * scaled * scaled)
        design = np.array([scaled * scaled, scaled, np.ones_like(scaled)])
        weighted = design * (cube * cube * cube)
        moments = weighted @ design.T, weighted @ values[start : start + reach + 1]
        fitted.append(np.linalg.lstsq(*moments)[0][-1])
    return np.interp(x, knots, fitted)
