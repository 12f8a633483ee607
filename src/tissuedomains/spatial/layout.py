"""Several sections on one plane."""

from collections.abc import Sequence

import numpy as np

from tissuedomains.core.arrays import Floats


def in_a_row(sections: Sequence[Floats]) -> Floats:
    """Coordinates in a row, with gaps wider than any section, so that no edge joins two.

    That holds while each section has more spots than a spot has neighbours.
    """
    if len(sections) == 1:
        return sections[0]
    placed = []
    for number, coordinates in enumerate(sections):
        flat = coordinates[:, :2] - coordinates[:, :2].min(axis=0)
        placed.append(flat / flat.max() + [3.0 * number, 0])
    return np.vstack(placed)
