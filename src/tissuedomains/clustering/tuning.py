"""The marks' choice of the modalities' weights and of the scale."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tissuedomains.clustering.evidence import Evidence
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.clustering.likeness import Likeness
from tissuedomains.clustering.strokes import Strokes
from tissuedomains.core.arrays import Floats

MARKS, RUN = 120, 4
NOISE = 1.0
# How far the weights may move towards one modality, and the log-likelihood that all the way costs.
PULLS, PULL_PRICE = (0.2, 0.5, 0.9), 2.0
SHIFTS, SHIFT_PRICE = (-0.8, -0.4, 0.4), 6.0
SMALLEST_SCALE, LARGEST_SCALE = -1.0, 0.7


def tuned(evidence: Evidence, members: Floats, marks: Strokes) -> Likeness:
    """Average the candidates by how likely each makes the marks, if names vary as it says."""
    usual = np.clip(np.log(evidence.section_size / 1500) / 2.5, SMALLEST_SCALE, LARGEST_SCALE)
    likeness, marks = (
        Likeness(evidence, members, evidence.shares, float(usual)),
        marks.thinned(MARKS),
    )
    if len(np.unique(marks.names)) < 2:
        return likeness
    if (count := len(evidence.shares)) > 1:
        pulls = np.array([0, *np.repeat(PULLS, count)])
        poles = np.vstack([evidence.shares, *[np.eye(count)] * len(PULLS)])
        options = evidence.shares + pulls[:, None] * (poles - evidence.shares)
        trials = [replace(likeness, weights=weights) for weights in options]
        prices = PULL_PRICE * np.abs(options - evidence.shares).sum(axis=1) / 2
        likeness = replace(likeness, weights=_posterior(trials, prices, marks) @ options)
    scales = np.clip(usual + np.array([0, *SHIFTS]), SMALLEST_SCALE, LARGEST_SCALE)
    trials = [replace(likeness, scale=float(scale)) for scale in scales]
    prices = SHIFT_PRICE * np.square(scales - usual)
    return replace(likeness, scale=float(_posterior(trials, prices, marks) @ scales))


def _posterior(trials: Sequence[Likeness], prices: Floats, marks: Strokes) -> Floats:
    """Neighbours in a stroke repeat each other, so a run of them is one observation."""
    order = np.argsort(marks.strokes, kind="stable")
    rows, strokes = marks.rows[order], marks.strokes[order]
    is_first = (np.arange(len(rows)) - np.searchsorted(strokes, strokes)) % RUN == 0
    runs = one_hot(np.cumsum(is_first) - 1, is_first.sum())
    runs /= runs.sum(axis=1, keepdims=True)
    names = np.unique(marks.names[order][is_first], return_inverse=True)[1]
    targets = np.eye(names.max() + 1)[names] - 1 / (names.max() + 1)
    covariances = np.array([runs @ trial(rows, rows) @ runs.T for trial in trials], float)
    covariances += NOISE * np.eye(len(runs))
    misfits = (targets * np.linalg.solve(covariances, targets)).sum(axis=(1, 2))
    odds = -(len(runs) * np.log(misfits) + np.linalg.slogdet(covariances)[1]) / 2 - prices
    odds = np.exp(odds - odds.max())
    return odds / odds.sum()
