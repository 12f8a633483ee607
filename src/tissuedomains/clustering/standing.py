"""Which unguided domains the marks leave standing."""

import numpy as np
from scipy import sparse

from tissuedomains.clustering.likeness import Likeness
from tissuedomains.clustering.strokes import Strokes
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.spatial.sampling import even_rows

PROBES, ANCHORS = 24, 6
# A domain this like a stroke is taken for the same tissue. Less will do once every domain could
# have a name of its own.
ALIKE, ALIKE_WITH_ENOUGH_NAMES = 0.8, 0.45
MOSTLY_MARKED = 0.5


def typical_spots(members: Floats, labels: Ints, is_free: Bools, count: int) -> list[Ints]:
    """For each domain, spots that are spread over its interior."""
    depths, found = members[np.arange(len(labels)), labels], []
    for code in range(members.shape[1]):
        inside = np.flatnonzero((labels == code) & is_free)
        if len(inside):
            inside = inside[depths[inside] >= np.median(depths[inside]) - 1e-3]
        found.append(inside[even_rows(len(inside), count)])
    return found


def resemblances(likeness: Likeness, marks: Strokes, probes: list[Ints]) -> Floats:
    """For each domain, the cosine between its mean and that of the stroke most like it."""
    strokes = np.unique(marks.strokes, return_inverse=True)[1]
    means = sparse.csr_array((1 / np.bincount(strokes)[strokes], (strokes, np.r_[: len(strokes)])))
    sizes = (means @ likeness(marks.rows, marks.rows) @ means.T).diagonal()
    found = np.ones(len(probes))
    for code, rows in enumerate(probes):
        if len(rows):
            shared = means @ likeness(rows, marks.rows).mean(axis=0)
            found[code] = (shared / np.sqrt(sizes * likeness(rows, rows).mean())).max()
    return found


def standing_domains(
    likeness: Likeness,
    labels: Ints,
    marks: Ints,
    strokes: Strokes,
    homes: Ints,
    wanted: int | None,
) -> Bools:
    """`homes` gives each name the domain that it stands for, or -1 if it is a new name.

    `wanted` is how many others should stand, if the user has said.
    """
    count, is_marked = likeness.members.shape[1], marks >= 0
    is_home, new = np.isin(np.arange(count), homes), strokes.where(homes[strokes.names] < 0)
    sizes = np.bincount(labels, minlength=count)
    is_open = (sizes > 0) & ~is_home
    is_open &= np.bincount(labels[is_marked], minlength=count) <= MOSTLY_MARKED * sizes
    alike = np.zeros(count)
    if len(new.rows):
        alike = resemblances(
            likeness, new, typical_spots(likeness.members, labels, ~is_marked, PROBES)
        )
        for name in np.unique(new.names):
            alike[np.bincount(labels[new.rows[new.names == name]]).argmax()] += 1
    if wanted is not None:
        ranks = np.argsort(np.argsort(np.where(is_open, alike, np.inf)))
        return is_home | (is_open & (ranks < wanted))
    limit = ALIKE_WITH_ENOUGH_NAMES if len(homes) >= (sizes > 0).sum() else ALIKE
    return is_home | (is_open & (alike < limit))
