"""One colour for each label, the same in every output. The default needs no matplotlib."""

import colorsys
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.errors import InputError, examples

type Palette = str | Iterable[Any] | Mapping[Any, Any] | None
"""A matplotlib colour map's name, colours in the labels' order, or a dict by label."""

# Okabe and Ito's colour-blind safe set, Paul Tol's muted and light ones, and eight unlike those.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#56b4e9", "#d55e00", "#332288",
    "#999933", "#882255", "#44bb99", "#ffaabb", "#117733", "#aa4499", "#ddcc77", "#555555",
    "#e6194b", "#9cf05a", "#8a6cff", "#7a4a14", "#8ff4f0", "#000000", "#ff4fe0", "#cdb8f5",
)  # fmt: skip
UNLABELLED = "#d9d9d9"
GOLDEN_RATIO = 0.618034
# Longer colour maps are smooth ramps, and shorter ones are lists of distinct colours.
LONGEST_LIST = 32


def palette(count: int) -> list[str]:
    hues = (
        colorsys.hsv_to_rgb(i * GOLDEN_RATIO % 1, (0.9, 0.5)[i % 2], (0.95, 0.75, 0.55)[i % 3])
        for i in range(count - len(PALETTE))
    )
    return [*PALETTE[:count], *("#" + bytes(int(255 * part) for part in rgb).hex() for rgb in hues)]


def colours_of(adata: Sections, key: str, chosen: Palette = None) -> dict[str, str]:
    """`#rrggbb` for each label of `obs[key]`: the chosen one, scanpy's in `uns`, or our own."""
    stored: dict[str, Any] = {}
    for one in as_list(adata):
        names, kept = label_names(one, key), one.uns.get(f"{key}_colors", ())
        own = dict(
            zip(names, kept if len(kept) == len(names) else [None] * len(names), strict=True)
        )
        stored |= {name: colour for name, colour in own.items() if stored.get(name) is None}
    known = {name: _hex(colour) for name, colour in stored.items() if colour is not None}
    return colours_for(list(stored), chosen, known)


def label_names(adata: AnnData, key: str) -> list[str]:
    return adata.obs[key].astype("category").cat.categories.astype(str).tolist()


def colours_for(
    labels: Iterable[object], chosen: Palette = None, known: Mapping[str, str] = {}
) -> dict[str, str]:
    names = [str(label) for label in labels]
    if chosen is not None and not isinstance(chosen, Mapping):
        return dict(zip(names, _listed(chosen, len(names)), strict=True))
    given = {str(name): _hex(colour) for name, colour in (chosen or {}).items()}
    if given and names and not given.keys() & set(names):
        raise InputError(
            f"The palette names {examples(given)}, and the labels are {examples(names, 8)}."
        )
    return _default(names) | {
        name: own[name] for own in (known, given) for name in names if name in own
    }


def _default(names: Sequence[str]) -> dict[str, str]:
    """Numbered domains go by their number, so that they keep their colour in a subset."""
    numbers = [str(number + 1) for number in range(max(len(names), len(PALETTE)))]
    order = numbers if set(names) <= set(numbers) else names
    colours = dict(zip(order, palette(len(order)), strict=True))
    return {name: colours[name] for name in names}


def _listed(chosen: str | Iterable[Any], count: int) -> list[str]:
    from matplotlib import colormaps

    if isinstance(chosen, str) and chosen in colormaps:
        ramp = colormaps[chosen]
        colours = list(
            ramp(np.arange(ramp.N) if ramp.N <= LONGEST_LIST else np.linspace(0, 1, count))
        )
    else:
        given = re.split(", *", chosen) if isinstance(chosen, str) else chosen
        # A cycler yields dicts.
        colours = [one["color"] if isinstance(one, Mapping) else one for one in given]
    found = [_hex(colour) for colour in colours]
    if len(found) < count:
        raise InputError(
            f"The palette has {len(found)} colours for {count} labels. Give a longer one, or a "
            "dict that changes only some."
        )
    return found[:count]


def _hex(colour: Any) -> str:
    if isinstance(colour, str) and re.fullmatch("#[0-9a-f]{6}", colour):
        return str(colour)
    from matplotlib.colors import to_hex

    try:
        return to_hex(colour)
    except ValueError:
        raise InputError(
            f"{colour!r} is not a colour or a colour map. Give one such as 'tab20', 'teal' or "
            "'#0072b2'."
        ) from None
