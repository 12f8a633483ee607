"""Taking batch effects out of an embedding, without moving tissue that a batch alone has.

An atlas holds prototypes of the tissue. A batch is shifted as a whole so that its own landmarks
land on them, which does not assume that it has the same domains in the same shares. Any two
blobs can be made to overlap, so a shift counts only if it also matches the structure within the
batch. A landmark that is still far off is new tissue, unless it resembles a prototype that the
batch otherwise lacks. Then it is that tissue, changed by a condition, and is moved there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tissuedomains.clustering.kmeans import kmeans_centres
from tissuedomains.core import constants
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.parallel import spans
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.sampling import spread_sample

SAMPLE = 4000
SHIFT_STEPS = 10
SPOTS_AT_A_TIME = 65536


@dataclass(frozen=True)
class Atlas:
    mean: Floats
    prototypes: Floats
    spread: float
    """The mean squared distance from a spot to its prototype."""
    reach: float
    """The squared distance from every prototype at which tissue is new."""
    is_wary: bool = False
    """Whether a batch must show that it is like tissue. Otherwise the user has said so."""

    def distances(self, points: Floats) -> Floats:
        """Squared, to the nearest prototype."""
        parts = (points[span] for span in spans(len(points), SPOTS_AT_A_TIME))
        return np.concatenate([_squared(part, self.prototypes).min(axis=1) for part in parts])


@dataclass(frozen=True)
class Correction:
    shift: Floats
    changes: list[Floats]
    """Directions along which each spot goes back to its prototype. A border spot goes part way."""
    prototypes: Floats
    is_alike: bool = True
    """If not, nothing moves."""

    def moves(self, points: Floats) -> Floats:
        moves = self.shift
        for axis in self.changes:
            along = (points - moves) @ axis[:, None] - self.prototypes @ axis
            nearest = (_squared(points - moves, self.prototypes) - along**2).argmin(axis=1)
            moves = moves + np.take_along_axis(along, nearest[:, None], 1).clip(0) * axis
        return moves

    def apply(self, embedding: Embedding) -> None:
        """In place."""
        scales = {id(values): values for values in embedding.scales}.values()
        for span in spans(len(embedding.coarse), SPOTS_AT_A_TIME):
            moves = self.moves(embedding.coarse[span])
            for values in scales:
                values[span] -= moves


def align(embeddings: Sequence[Embedding], batches: Ints, *, is_wary: bool) -> tuple[Atlas, Bools]:
    """Correct the sections' embeddings in place. Also returns which were too unlike the others."""
    groups = [list(compress(embeddings, batches == one)) for one in np.unique(batches)]
    samples = [_sample(np.vstack([_sample(one.coarse) for one in group])) for group in groups]
    atlas, unlike = _grown_atlas(samples, is_wary)
    for group, points in zip(groups, samples, strict=True) if len(groups) > 1 else ():
        correction = fit_correction(points, atlas)
        for embedding in group:
            correction.apply(embedding)
    return atlas, np.isin(batches, np.unique(batches)[unlike])


def _grown_atlas(batches: Sequence[Floats], is_wary: bool) -> tuple[Atlas, list[int]]:
    """Start from a plain batch, and bring in the others one at a time.

    Tissue that a condition has changed lies nearest to its plain form, but not the reverse.
    """
    ranked = np.argsort([points.var(axis=0).sum() for points in batches], kind="stable")
    first, *others = np.roll(ranked, -(len(ranked) // 4)).tolist()
    aligned, unlike = [batches[first]], []
    for number in others:
        correction = fit_correction(batches[number], _atlas(aligned, is_wary))
        aligned.append(batches[number] - correction.moves(batches[number]))
        unlike += [] if correction.is_alike else [number]
    return _atlas(aligned, is_wary), unlike


def fit_correction(points: Floats, atlas: Atlas) -> Correction:
    landmarks = _centres(_sample(points), constants.LANDMARKS)
    shift = _shift(landmarks, atlas)
    if atlas.is_wary:
        before, after = (_squared(landmarks - one, atlas.prototypes) for one in (0, shift))
        if np.median(after.min(axis=1)) >= (1 - constants.LEAST_GAIN) * np.median(before.min(1)):
            shift = 0 * shift
        if not _is_matched(after, landmarks, atlas.prototypes):
            return Correction(0 * shift, [], atlas.prototypes, is_alike=not shift.any())
    correction = Correction(shift, [], atlas.prototypes)
    for _ in range(constants.MOST_CHANGES):
        if (axis := _largest_change(landmarks - correction.moves(landmarks), atlas)) is not None:
            correction.changes.append(axis)
    return correction


def _is_matched(distances: Floats, landmarks: Floats, prototypes: Floats) -> bool:
    """Either may have tissue that the other lacks, so one explaining the other is enough."""
    of_batch = 1 - np.median(distances.min(axis=1)) / (landmarks.var(axis=0).sum() + 1e-30)
    of_atlas = 1 - np.median(distances.min(axis=0)) / (prototypes.var(axis=0).sum() + 1e-30)
    return bool(of_batch > constants.BATCH_MATCH or of_atlas > constants.ATLAS_MATCH)


def _atlas(batches: Sequence[Floats], is_wary: bool) -> Atlas:
    points = _sample(np.vstack(batches))
    prototypes = _centres(points, constants.PROTOTYPES)
    nearest = _squared(points, prototypes).min(axis=1)
    spread = float(np.max([nearest.mean(), 1e-3 * points.var(axis=0).sum(), 1e-12]))
    reach = constants.NOISE_REACH * max(float(np.quantile(nearest, 0.99)), spread)
    reach += constants.TISSUE_REACH * float(points.var(axis=0).sum())
    return Atlas(points.mean(axis=0), prototypes, spread, reach, is_wary)


def _shift(landmarks: Floats, atlas: Atlas) -> Floats:
    """Try no shift, equal means, and each landmark on each prototype. Refine the best."""
    gaps = landmarks[:, None] - atlas.prototypes
    trials = gaps.reshape(-1, gaps.shape[2])
    trials = np.vstack([trials, landmarks.mean(axis=0) - atlas.mean, 0 * atlas.mean])
    for n_kept in (len(trials), *[constants.LANDMARKS] * SHIFT_STEPS):
        trials = trials[:n_kept]
        distances = _squared(trials, gaps.reshape(-1, gaps.shape[2])).reshape(-1, *gaps.shape[:2])
        misfit = 1 + distances.min(axis=2) / atlas.spread
        costs = np.log(misfit).mean(axis=1)
        costs += constants.SHIFT_PRICE * np.log1p(np.square(trials).sum(axis=1) / atlas.spread)
        matched = gaps[np.arange(len(gaps)), distances.argmin(axis=2)]
        weights = (1 / misfit) / (1 / misfit).sum(axis=1, keepdims=True)
        trials = np.einsum("tl,tld->td", weights, matched)[np.argsort(costs, kind="stable")]
    return trials[0]


def _largest_change(landmarks: Floats, atlas: Atlas) -> Floats | None:
    """The direction in which the most changed tissue has left its prototype."""
    distances = _squared(landmarks, atlas.prototypes)
    nearest, misfits = distances.argmin(axis=1), distances.min(axis=1)
    is_vacant = distances.min(axis=0) > constants.CHANCE * (atlas.spread + np.median(misfits))
    own, theirs = landmarks - atlas.mean, atlas.prototypes[nearest] - atlas.mean
    is_alike = np.vecdot(own, theirs) > constants.SAME_KIND * np.vecdot(theirs, theirs)
    if not (sizes := misfits * (is_alike & is_vacant[nearest])).any():
        return None
    return (own - theirs)[sizes.argmax()] / np.sqrt(sizes.max())


def _centres(points: Floats, count: int) -> Floats:
    count = int(np.clip(len(points) // 8, 1, count))
    return kmeans_centres(points, count, np.random.default_rng(count))


def _sample(points: Floats) -> Floats:
    return points[spread_sample(points[:, 0], SAMPLE)].astype(np.float32)


def _squared(first: Floats, second: Floats) -> Floats:
    squares = np.square(first, dtype=np.float32).sum(axis=1)[:, None] + np.square(second).sum(
        axis=1
    )
    return np.maximum(squares - 2 * first @ second.T, 0)
