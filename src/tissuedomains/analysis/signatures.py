"""Scores of gene sets: the mean of the genes' standard scores."""

import numpy as np

from tissuedomains.core.arrays import Bools, Floats, Sparse
from tissuedomains.embedding.scaling import column_moments

# Added to each variance, so that a gene seen in a handful of spots cannot carry its set.
VARIANCE_FLOOR = 0.01


def gene_weights(variances: Floats, members: Bools) -> Floats:
    """Genes × sets: what turns centred expression into the sets' scores."""
    return members / members.sum(axis=0).clip(1) / np.sqrt(variances + VARIANCE_FLOOR)[:, None]


def spot_scores(expression: Sparse, members: Bools) -> Floats:
    """Spots × sets, with a mean of 0. `expression` is logged, and `members` is genes × sets."""
    listed = np.flatnonzero(members.any(axis=1))
    expression = expression[:, listed]
    means, variances = column_moments(expression)
    weights = gene_weights(variances, members[listed])
    return (expression @ weights - means @ weights).astype(np.float32)
