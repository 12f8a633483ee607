"""A tissue keeps its name and its colour while the domains around it change."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

import numpy as np

from tissuedomains.core.arrays import Floats
from tissuedomains.core.settings import MAX_DOMAINS
from tissuedomains.plotting.colours import palette

COLOURS = palette(2 * MAX_DOMAINS)


def lasting_names(overlaps: Floats, names: Sequence[str], taken: Collection[str]) -> list[str]:
    """`overlaps` is old × new domains. The largest overlaps keep their names. The rest are new."""
    heirs: dict[int, str] = {}
    for place in np.argsort(-overlaps, axis=None, kind="stable")[: np.count_nonzero(overlaps)]:
        old, new = divmod(int(place), overlaps.shape[1])
        if new not in heirs and names[old] not in heirs.values():
            heirs[new] = names[old]
    numbers = (str(number) for number in count(len(names) + 1) if str(number) not in taken)
    return [heirs.get(new) or next(numbers) for new in range(overlaps.shape[1])]


def with_colours(known: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """`known`, and an unused colour for each name that it lacks."""
    spare = spare_colours(known)
    return {**known, **{name: next(spare) for name in names if name not in known}}


def spare_colours(known: Mapping[str, str]) -> Iterator[str]:
    yield from (colour for colour in COLOURS if colour not in known.values())
    while True:
        yield from COLOURS
