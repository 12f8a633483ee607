"""Scores of gene sets: the mean of the genes' standard scores."""

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Bools, Floats, Sparse
from tissuedomains.embedding.scaling import column_moments

# Added to each variance, so that a gene seen in a handful of spots cannot carry its set.
VARIANCE_FLOOR = 0.01
# In standard deviations. A set that is raised less than this names no domain.
LEAST_SCORE = 0.1
# A strong set spills into the domains beside its own, and should not name them too.
SHARE_OF_BEST = 0.5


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


def best_names(scores: pd.DataFrame) -> pd.DataFrame:
    """From domains × sets: each domain's best set of those clearly raised in it, and the next.

    Equal names would merge domains, so a set's weaker domains get a number after its name.
    """
    is_clear = (scores >= LEAST_SCORE) & (scores >= SHARE_OF_BEST * scores.max())
    name, score = _highest(scores.where(is_clear))
    runner_up, next_score = _highest(
        scores.mask(name.to_numpy()[:, None] == scores.columns.to_numpy())
    )
    turns = score.groupby(name).rank(method="first", ascending=False).fillna(0).astype(int)
    name = name.mask(turns > 1, name + " (" + turns.astype(str) + ")")
    return pd.DataFrame(
        {"name": name, "score": score, "runner_up": runner_up, "runner_up_score": next_score}
    )


def _highest(scores: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    highest = scores.max(axis=1)
    return scores.fillna(-np.inf).idxmax(axis=1).astype("str").where(highest.notna()), highest
