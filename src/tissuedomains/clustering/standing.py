"""Which unguided domains the marks leave standing."""

import numpy as np

from tissuedomains.clustering.evidence import Evidence
from tissuedomains.clustering.kmeans import one_hot
from tissuedomains.clustering.strokes import Strokes
from tissuedomains.core.arrays import Bools, Floats, Ints, Sparse
from tissuedomains.spatial.sampling import even_rows

# A domain is marked tissue if a mix of the names' votes has this cosine with its own. The bar
# falls as the names take more of the tissue, and is lowest once there are as many as domains.
BAR, HIGHEST_BAR, LOWEST_BAR = 1.3, 0.9, 0.58
# A name takes its main domain, and any in which this share of its marks lie and are typical.
FOOTHOLD, TYPICAL = 0.15, 0.85
# So many marks follow a border if under this share of their surroundings is their own domain, and
# no domain has this share of them.
BORDER_STEPS, LONG, SHALLOW, ONE_SIDED = 3, 12, 0.72, 0.75
MOSTLY_MARKED = 0.5
MIXING_STEPS = 20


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
    has_enough = len(homes) >= is_present.sum()
    claims = strokes.where(new[strokes.names])
    if not has_enough:
        claims = claims.where(~_follows_a_border(evidence.smoother, labels, claims)[claims.names])
    is_taken, examples = _taken(evidence.votes, means, labels, claims)
    is_taken |= is_present & (classes < 0) & ~is_open
    alike = _resemblance(means, np.vstack([examples, means[is_taken]]))
    bar = np.clip(BAR - np.mean(is_taken[labels[rows]]), LOWEST_BAR, HIGHEST_BAR)
    stands = is_open & (alike < (LOWEST_BAR if has_enough else bar))
    alike += is_taken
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


def _follows_a_border(smoother: Sparse, labels: Ints, marks: Strokes) -> Bools:
    """Which names are drawn between domains. They ask for a band there, not for both domains."""
    around = smoother[marks.rows]
    for _ in range(BORDER_STEPS - 1):
        around = around @ smoother
    edges = around.tocoo()
    is_same = labels[edges.col] == labels[marks.rows[edges.row]]
    sizes = np.bincount(marks.names).clip(1)
    depths = np.bincount(marks.names[edges.row], edges.data * is_same, len(sizes)) / sizes
    cells = np.zeros((len(sizes), labels.max() + 1))
    np.add.at(cells, (marks.names, labels[marks.rows]), 1)
    return (sizes >= LONG) & (depths < SHALLOW) & (cells.max(axis=1) < ONE_SIDED * sizes)


def _taken(votes: Floats, means: Floats, labels: Ints, marks: Strokes) -> tuple[Bools, Floats]:
    """The domains that names take outright, and each name's mean votes."""
    is_taken, examples = np.zeros(len(means), bool), [means[:0]]
    for name in np.unique(marks.names):
        rows = marks.rows[marks.names == name]
        inside = one_hot(labels[rows], len(means))
        sums, shares = inside @ votes[rows], inside.mean(axis=1)
        typicality = np.vecdot(_direction(sums), means)
        is_taken |= (shares >= FOOTHOLD) & (typicality >= TYPICAL)
        is_taken[(shares + 1e-3 * typicality).argmax()] = True
        examples.append(_direction(sums.sum(axis=0, keepdims=True)))
    return is_taken, np.vstack(examples)


def _resemblance(means: Floats, examples: Floats) -> Floats:
    """The cosine with the likest mix of the examples, so that a border between two is like them."""
    products, targets = examples @ examples.T, examples @ means.T
    mix = np.zeros_like(targets)
    for _ in range(MIXING_STEPS):
        for row, own in enumerate(products):
            mix[row] = (mix[row] + targets[row] - own @ mix).clip(0)
    return np.sqrt(np.vecdot(mix.T, targets.T).clip(0))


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
