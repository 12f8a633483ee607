"""Taking batch effects out of an embedding, without moving tissue that a batch alone has.

An atlas holds prototypes of the tissue. A batch is shifted as a whole so that its own landmarks
land on them, which does not assume that it has the same domains in the same shares. What is left
at each prototype is then taken out too, judged by the batch's nearest spots only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from scipy.special import softmax

from tissuedomains.clustering.kmeans import kmeans_centres
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import spans
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.sampling import spread_sample

SAMPLE = 4000
PROTOTYPES = 32
LANDMARKS = 16
SHIFT_STEPS = 10
LOCAL_PASSES = 2
# Of two shifts that fit about as well, the shorter wins.
SHIFT_PRICE = 0.02
# Tissue is the same kind as a prototype if their departures from the mean have this cosine.
LIKENESS = 0.35
WIDTH = 0.5
SPOTS_AT_A_TIME = 65536


@dataclass(frozen=True)
class Atlas:
    mean: Floats
    prototypes: Floats
    anchors: Floats
    """The mean of the spots nearest to each prototype."""
    spread: float
    """The mean squared distance from a spot to its prototype."""
    reach: float
    """The squared distance that hardly any spot exceeds."""

    def distances(self, points: Floats) -> Floats:
        """Squared, to the nearest prototype."""
        parts = (points[span] for span in spans(len(points), SPOTS_AT_A_TIME))
        return np.concatenate([_squared(part, self.prototypes).min(axis=1) for part in parts])


@dataclass(frozen=True)
class Correction:
    atlas: Atlas
    shift: Floats
    local: list[Floats]
    """For each pass, the further shift at each prototype."""

    def moves(self, points: Floats) -> Floats:
        moves = np.tile(self.shift, (len(points), 1))
        for shifts in self.local:
            distances = _squared(points - moves, self.atlas.prototypes)
            moves += softmax(-distances / np.float32(WIDTH * self.atlas.spread), axis=1) @ shifts
        return moves

    def apply(self, embedding: Embedding) -> None:
        """In place."""
        scales = {id(values): values for values in embedding.scales}.values()
        for span in spans(len(embedding.coarse), SPOTS_AT_A_TIME):
            moves = self.moves(embedding.coarse[span])
            for values in scales:
                values[span] -= moves


def align(embeddings: Sequence[Embedding], batches: Ints) -> Atlas:
    """Correct the sections' embeddings in place. A lone batch stays as it is."""
    groups = [list(compress(embeddings, batches == one)) for one in np.unique(batches)]
    samples = [_sample(np.vstack([_sample(one.coarse) for one in group])) for group in groups]
    atlas = fit_atlas(samples)
    for group, points in zip(groups, samples, strict=True) if len(groups) > 1 else ():
        correction = fit_correction(points, atlas)
        for embedding in group:
            correction.apply(embedding)
    return atlas


def fit_atlas(batches: Sequence[Floats]) -> Atlas:
    """Start from the most varied batch, and bring in the others one at a time."""
    first, *others = sorted(batches, key=lambda points: -points.var(axis=0).sum())
    aligned = [first]
    for points in others:
        aligned.append(points - fit_correction(points, _atlas(aligned)).moves(points))
    return _atlas(aligned)


def fit_correction(points: Floats, atlas: Atlas) -> Correction:
    points = _sample(points)
    correction = Correction(atlas, _shift(_centres(points, LANDMARKS), atlas), [])
    for _ in range(LOCAL_PASSES):
        correction.local.append(_local_shifts(points - correction.moves(points), atlas))
    return correction


def _atlas(batches: Sequence[Floats]) -> Atlas:
    points = _sample(np.vstack(batches))
    prototypes = _centres(points, PROTOTYPES)
    nearest = _squared(points, prototypes).min(axis=1)
    spread = float(max(nearest.mean(), 1e-3 * points.var(axis=0).sum(), 1e-12))
    reach = max(float(np.quantile(nearest, 0.99)), spread)
    return Atlas(
        points.mean(axis=0), prototypes, _anchors(points, prototypes, spread), spread, reach
    )


def _shift(landmarks: Floats, atlas: Atlas) -> Floats:
    """Try no shift, equal means, and each landmark on each prototype. Refine the best."""
    gaps = landmarks[:, None] - atlas.prototypes
    trials = gaps.reshape(-1, gaps.shape[2])
    trials = np.vstack([trials, landmarks.mean(axis=0) - atlas.mean, 0 * atlas.mean])
    for n_kept in (len(trials), *[LANDMARKS] * SHIFT_STEPS):
        trials = trials[:n_kept]
        distances = _squared(trials, gaps.reshape(-1, gaps.shape[2])).reshape(-1, *gaps.shape[:2])
        misfit = 1 + distances.min(axis=2) / atlas.spread
        costs = np.log(misfit).mean(axis=1)
        costs += SHIFT_PRICE * np.log1p(np.square(trials).sum(axis=1) / atlas.spread)
        matched = gaps[np.arange(len(gaps)), distances.argmin(axis=2)]
        weights = (1 / misfit) / (1 / misfit).sum(axis=1, keepdims=True)
        trials = np.einsum("tl,tld->td", weights, matched)[np.argsort(costs, kind="stable")]
    return trials[0]


def _local_shifts(points: Floats, atlas: Atlas) -> Floats:
    anchors = _anchors(points, atlas.prototypes, atlas.spread)
    own, theirs = anchors - atlas.mean, atlas.anchors - atlas.mean
    lengths = np.linalg.norm(own, axis=1) * np.linalg.norm(theirs, axis=1) + 1e-12
    is_alike = np.vecdot(own, theirs) / lengths > LIKENESS
    return (anchors - atlas.anchors) * is_alike[:, None]


def _anchors(points: Floats, prototypes: Floats, spread: float) -> Floats:
    return softmax(-_squared(prototypes, points) / np.float32(WIDTH * spread), axis=1) @ points


def _centres(points: Floats, count: int) -> Floats:
    count = int(np.clip(len(points) // 8, 1, count))
    return kmeans_centres(points, count, np.random.default_rng(count))


def _sample(points: Floats) -> Floats:
    return points[spread_sample(points[:, 0], SAMPLE)]


def _squared(first: Floats, second: Floats) -> Floats:
    squares = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1)
    return np.maximum(squares - 2 * first @ second.T, 0)
