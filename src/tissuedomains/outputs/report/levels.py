"""The domains at other counts, for the report's slider. A cohort's sections share them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tissuedomains.api.recut import Stored
from tissuedomains.api.results import load
from tissuedomains.core.arrays import Ints
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.settings import MAX_DOMAINS
from tissuedomains.outputs.run import Sample
from tissuedomains.plotting.colours import palette

FINER_LEVELS = 5
COARSER_LEVELS = 12
UNLABELLED = 255


@dataclass(frozen=True)
class Levels:
    leaves: Ints
    """Each spot's cluster at the finest count."""
    levels: list[dict[str, Any]]
    """For each count, its domains and the domain of each such cluster."""


def levels_of(samples: Sequence[Sample], key: ResultKeys) -> list[Levels]:
    stored = Stored([load(sample.adata, key) for sample in samples])
    fitted, fitted_names = stored.domains.count, list(stored.results[0].names or ())
    fewest = max(min(fitted, 2), fitted - COARSER_LEVELS)
    cuts = stored.cuts(range(fewest, min(fitted + FINER_LEVELS, MAX_DOMAINS) + 1))
    cuts[fitted] = lambda: stored.all_domains
    finest = cuts[max(cuts)]()
    examples = np.zeros(finest.count, int)
    examples[finest.labels] = np.arange(len(finest.labels))
    groups = {count: cut().labels[examples] for count, cut in sorted(cuts.items())}
    found = []
    for sample, result, own in zip(samples, stored.results, stored.parts(finest), strict=True):
        leaves = np.full(sample.adata.n_obs, UNLABELLED, np.uint8)
        leaves[result.tissue.rows] = own.labels
        sizes = np.bincount(own.labels, minlength=finest.count)
        levels = [
            _level(codes, fitted_names if count == fitted else None, sizes)
            for count, codes in groups.items()
        ]
        found.append(Levels(leaves, levels))
    return found


def _level(groups: Ints, fitted_names: list[str] | None, leaf_sizes: Ints) -> dict[str, Any]:
    names = fitted_names or [str(number + 1) for number in range(groups.max() + 1)]
    sizes = np.bincount(groups, leaf_sizes, len(names))
    domains = [
        {"name": name, "colour": colour, "spots": int(size), "markers": []}
        for name, colour, size in zip(names, palette(len(names)), sizes, strict=True)
    ]
    return {"groups": groups.tolist(), "domains": domains, "fitted": fitted_names is not None}
