"""Which unguided domains the marks leave standing."""

import numpy as np

from tissuedomains.clustering.evidence import Evidence
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.clustering.strokes import Strokes
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.spatial.sampling import even_rows

# A domain whose votes have this cosine with a name's is that tissue. Far less will do once there
# are as many names as domains.
ALIKE, ALIKE_WITH_ENOUGH_NAMES = 0.6, 0.12
# A name also takes a domain that holds this share of its marks, if they are typical of it.
FOOTHOLD, TYPICAL = 0.15, 0.8
MOSTLY_MARKED = 0.5


def standing_classes(
    evidence: Evidence,
    labels: Ints,
    marks: Ints,
    strokes: Strokes,
    homes: Ints,
    n_domains: int | None,
) -> Ints:
    """Each unguided domain's class, or -1 if the names divide it among them.

    `homes` gives each name the domain that it stands for, or -1. The names are the first classes.
    """
    count, named = int(max(labels.max(), *homes, 0)) + 1, np.flatnonzero(homes >= 0)
    classes, new = np.full(count, -1), np.append(homes < 0, False)
    classes[homes[named]] = named
    is_present = np.bincount(labels, minlength=count) > 0
    is_open = is_present & (classes < 0) & ~_is_mostly_marked(evidence, labels, new[marks], count)
    rows = evidence.sample(np.unique(labels, return_index=True)[1])
    means = _direction(one_hot(labels[rows], count) @ evidence.votes[rows])
    alike = _resemblance(evidence.votes, means, labels, strokes.where(new[strokes.names]))
    has_enough = len(homes) >= is_present.sum()
    stands = is_open & (alike < (ALIKE_WITH_ENOUGH_NAMES if has_enough else ALIKE))
    if n_domains is not None:
        wanted = n_domains - len(homes)
        ranks = np.argsort(np.argsort(np.where(is_open, alike, np.inf)))
        stands = is_open & (stands | (ranks < wanted)) & (wanted > 0)
    groups = _merged(means[stands], count if n_domains is None else wanted)
    classes[stands] = len(homes) + groups
    return classes


def _is_mostly_marked(evidence: Evidence, labels: Ints, is_marked: Bools, count: int) -> Bools:
    """In a section that has a fair part of the domain, as an annotated one has."""
    cells, size = evidence.sections * count + labels, (evidence.sections[-1] + 1) * count
    sizes = np.bincount(cells, minlength=size).reshape(-1, count)
    marked = np.bincount(cells[is_marked], minlength=size).reshape(-1, count)
    return (marked > MOSTLY_MARKED * np.maximum(sizes, sizes.mean(axis=0) / 5)).any(axis=0)


def _resemblance(votes: Floats, means: Floats, labels: Ints, marks: Strokes) -> Floats:
    """How like each domain the likest name is. A name's main domain gets more than 1."""
    alike = np.zeros(len(means))
    for name in np.unique(marks.names):
        rows = marks.rows[marks.names == name]
        inside = one_hot(labels[rows], len(means))
        sums, shares = inside @ votes[rows], inside.mean(axis=1)
        own = means @ _direction(sums.sum(axis=0))
        own[(shares >= FOOTHOLD) & (np.vecdot(_direction(sums), means) >= TYPICAL)] = 1
        own[(shares + 1e-3 * own).argmax()] += 1
        alike = np.maximum(alike, own)
    return alike


def _merged(means: Floats, count: int) -> Ints:
    """Join the likest domains until at most `count` groups are left."""
    groups = np.arange(len(means))
    for left in range(len(means), max(count, 1), -1):
        centres = _direction(one_hot(groups, left) @ means)
        ties = np.where(np.tri(left, dtype=bool), -np.inf, centres @ centres.T)
        first, second = np.unravel_index(ties.argmax(), ties.shape)
        groups = np.unique(np.where(groups == second, first, groups), return_inverse=True)[1]
    return groups


def _direction(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def typical_spots(members: Floats, labels: Ints, is_free: Bools, code: int, count: int) -> Ints:
    """Spots that are spread over a domain's interior."""
    inside = np.flatnonzero((labels == code) & is_free)
    if len(inside):
        inside = inside[members[inside, code] >= np.median(members[inside, code]) - 1e-3]
    return inside[even_rows(len(inside), 2 * count + 1)[1::2]]
