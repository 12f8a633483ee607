"""Guided domains: marks steer the unguided fit. docs/guiding.md describes each step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tissuedomains.clustering.discriminant import Learner, smoothed, softmax
from tissuedomains.clustering.evidence import Evidence
from tissuedomains.clustering.likeness import Likeness, Rows, kernel_ridge
from tissuedomains.clustering.standing import standing_classes, typical_spots
from tissuedomains.clustering.strokes import Strokes, find_strokes
from tissuedomains.clustering.tuning import tuned
from tissuedomains.core.arrays import Floats, Ints

# A standing domain has as many examples as a name, if that is between these, for one and for all.
FEWEST_ANCHORS, MOST_ANCHORS = 6, 200
# The spread marks' ridge penalty, and their share of the scores.
SPREAD_PENALTY, SPREAD_SHARE = 5.0, 0.37
# The weights of the two priors. The unguided fit's falls with the strokes of each name, up to four.
ROUNDS, BY_MARKS, BY_DOMAIN, AMPLE_STROKES = 3, 5.5, 1.5, 4
# The share of a miss that is made up, which grows with the scale, and its ridge penalty.
CORRECTION, CORRECTION_GROWTH, CORRECTION_PENALTY = 0.45, 2.5, 0.3
FOLDS, LEFT_OUT_SPOTS = 5, 4000


@dataclass(frozen=True)
class Steering:
    """The classes are the marks' names, and then the standing domains that are not named."""

    likeness: Likeness
    unguided: Ints
    marks: Ints
    """Each spot's name, or -1."""
    strokes: Strokes
    """A sample of the marks."""
    classes: Ints
    """The class of each unguided domain that stands, or -1."""
    count: int

    @property
    def fixed(self) -> Strokes:
        """Seeds from marker genes are examples too, but their spots may take other names."""
        return self.strokes.where(self.marks[self.strokes.rows] >= 0)

    @cached_property
    def examples(self) -> tuple[Ints, Floats]:
        """The rows and one-hot classes of the marks, and of typical spots of standing domains."""
        rows, classes = [self.strokes.rows], [self.strokes.names]
        standing, members = np.flatnonzero(self.classes >= 0).tolist(), self.likeness.members
        usual, is_free = len(rows[0]) // max(len(np.unique(classes[0])), 1), self.marks < 0
        for code in standing:
            count = max(min(usual, MOST_ANCHORS // len(standing)), FEWEST_ANCHORS)
            rows.append(typical_spots(members, self.unguided, is_free, code, count))
            classes.append(np.full(len(rows[-1]), self.classes[code]))
        return np.concatenate(rows), np.eye(self.count, dtype=np.float32)[np.concatenate(classes)]


def steer(
    evidence: Evidence, unguided: Ints, marks: Ints, homes: Ints, n_domains: int | None = None
) -> Steering:
    """`homes` has for each name the unguided domain that it stands for, or -1."""
    strokes = find_strokes(marks, evidence.smoother).thinned()
    members = np.eye(max(unguided.max(), *homes, 0) + 1, dtype=np.float32)[unguided]
    likeness = tuned(evidence, evidence.smoother @ members, strokes)
    classes = standing_classes(evidence, unguided, marks, strokes, homes, n_domains)
    count = max(len(homes), int(classes.max()) + 1)
    return Steering(likeness, unguided, marks, strokes, classes, count)


def scores(steering: Steering) -> Floats:
    """Spots × classes. A spot's scores sum to about 1, and the largest gives its domain."""
    likeness, (rows, targets) = steering.likeness, steering.examples
    size, even = likeness.evidence.size, 1 / steering.count
    spread = kernel_ridge(likeness, rows, targets - even, SPREAD_PENALTY, size)
    found = smoothed(_learn(steering, spread), likeness.evidence.smoother, likeness.scale)
    found *= 1 - SPREAD_SHARE
    found += SPREAD_SHARE * (spread + even)
    misses = (targets - found[rows]) * (steering.marks[rows] >= 0)[:, None]
    misses *= CORRECTION * CORRECTION_GROWTH**likeness.scale
    found += kernel_ridge(likeness.nearby(found), rows, misses, CORRECTION_PENALTY, size)
    return _with_marks(_with_standing_domains(found, steering), steering.marks)


def _learn(steering: Steering, spread: Floats) -> Floats:
    """Teach a discriminant its own answers for a few rounds, with the marks fixed."""
    likeness, evidence = steering.likeness, steering.likeness.evidence
    sample = evidence.sample(steering.examples[0])
    learner, memberships = Learner(likeness, sample), softmax(BY_MARKS * spread[sample])
    domains = np.eye(likeness.members.shape[1], dtype=np.float32)[steering.unguided[sample]]
    n_strokes = len(np.unique(steering.fixed.strokes)) + int((steering.classes >= 0).sum())
    by_domain = BY_DOMAIN * likeness.trust / min(max(n_strokes / steering.count, 1), AMPLE_STROKES)
    for turn in range(1, ROUNDS + 1):
        rows: Rows = sample if turn < ROUNDS else slice(None)
        memberships = _with_marks(memberships, steering.marks[sample])
        overlaps = domains.T @ memberships
        overlaps /= overlaps.sum(axis=1, keepdims=True).clip(1e-3)
        odds = learner.fit(memberships)(evidence.local[rows], evidence.wide[rows])
        odds += likeness.members[rows] @ (by_domain * np.log(overlaps + 0.005))
        memberships = softmax(odds + BY_MARKS * spread[rows])
    return memberships


def _with_standing_domains(found: Floats, steering: Steering) -> Floats:
    """A standing domain yields to another only if a mark in it says so."""
    marks = steering.strokes
    for code in np.flatnonzero(steering.classes >= 0):
        rivals = marks.names[steering.unguided[marks.rows] == code]
        rows = np.flatnonzero(steering.unguided == code)
        barred = np.setdiff1d(steering.classes, [-1, *rivals])
        best = found[rows].max(axis=1, where=np.isin(np.arange(steering.count), barred), initial=0)
        own = steering.classes[code]
        found[rows, own] = np.maximum(found[rows, own], best + 1e-3)
    return found


def _with_marks(found: Floats, marks: Ints) -> Floats:
    rows = np.flatnonzero(marks >= 0)
    found[rows] = 0
    found[rows, marks[rows]] = 1
    return found


def left_out_accuracies(steering: Steering) -> Floats:
    """For each stroke that can be spared, the share of its spots that the others name rightly."""
    strokes, evidence = steering.fixed, steering.likeness.evidence
    if not (is_tried := (folds := strokes.folds(FOLDS)) >= 0).any():
        return np.zeros(0)
    rows = evidence.around(steering.examples[0], LEFT_OUT_SPOTS)
    near, members = evidence.among(rows), steering.likeness.members[rows]
    every, owners = find_strokes(steering.marks, evidence.smoother), np.full(evidence.size, -1)
    owners[every.rows] = every.strokes
    strokes = replace(strokes, rows=np.searchsorted(rows, strokes.rows))
    is_right = np.zeros(len(folds))
    for fold in np.unique(folds[is_tried]):
        kept, out = strokes.where(folds != fold), strokes.where(folds == fold)
        marks = np.where(np.isin(owners[rows], out.strokes), -1, steering.marks[rows])
        likeness, unguided = tuned(near, members, kept), steering.unguided[rows]
        trial = replace(steering, likeness=likeness, unguided=unguided, marks=marks, strokes=kept)
        is_right[folds == fold] = scores(trial)[out.rows].argmax(axis=1) == out.names
    codes = np.unique(strokes.strokes[is_tried], return_inverse=True)[1]
    return np.bincount(codes, is_right[is_tried]) / np.bincount(codes)
