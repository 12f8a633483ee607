"""The domains at other counts, for the report's slider. A cohort's sections share them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tissuedomains.api.recut import Stored
from tissuedomains.api.results import load
from tissuedomains.cohort.section import Section
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.settings import MAX_DOMAINS
from tissuedomains.outputs.report.identity import inherited_names, with_colours
from tissuedomains.outputs.report.packing import Json
from tissuedomains.plotting.colours import colours_of
from tissuedomains.readers import spots

FINER_LEVELS = 5
COARSER_LEVELS = 12


@dataclass(frozen=True)
class Levels:
    """One section's part."""

    leaves: Ints
    """Each spot's domain at the finest count, or -1."""
    groups: Ints
    """Each leaf's code in the result's own labels."""
    confidences: list[Floats]
    """For each count, each spot's confidence."""
    fit: Json
    """What the sections share: for each count, its domains and the domain of each leaf."""

    @property
    def n_leaves(self) -> int:
        return len(self.groups)


def count_range(count: int) -> range:
    """The counts that the slider offers around a result's own."""
    fewest = max(min(count, 2), count - COARSER_LEVELS)
    return range(fewest, max(min(count + FINER_LEVELS, MAX_DOMAINS), count) + 1)


def fingerprint(samples: Sequence[Section], key: ResultKeys) -> str:
    """Names and marks are kept under this, so that they belong to one result alone."""
    total = hashlib.sha256()
    for sample in samples:
        labels = sample.adata.obs[key.label].cat
        total.update("\0".join([sample.name, *labels.categories.astype(str)]).encode())
        total.update(labels.codes.to_numpy(np.int16).tobytes())
        total.update(spots.coordinates(sample.adata).astype(np.float32).tobytes())
    return total.hexdigest()[:16]


def levels_of(samples: Sequence[Section], key: ResultKeys) -> list[Levels]:
    stored = Stored([load(sample.adata, key) for sample in samples])
    found = stored.domains.count
    finest, groups = stored.nested(count_range(found))
    examples = np.zeros(finest.count, int)
    examples[finest.labels] = np.arange(len(finest.labels))
    groups = dict(sorted((groups | {found: stored.domains.labels[examples]}).items()))

    parts, sizes = [], []
    ends = np.cumsum([len(result.embedding) for result in stored.results])
    for sample, result, end in zip(samples, stored.results, ends, strict=True):
        own, rows = slice(end - len(result.embedding), end), result.tissue.rows
        leaves = np.full(sample.adata.n_obs, -1, np.int16)
        leaves[rows] = finest.labels[own]
        sure = np.full((len(groups), len(leaves)), np.nan, np.float16)
        if len(rows):
            sure[:, rows] = [
                *replace(result, domains=finest.rows(own)).confidences(groups.values())
            ]
        sure[list(groups).index(found)] = sample.adata.obs[key.confidence]
        parts.append((leaves, list(sure)))
        sizes.append(np.bincount(finest.labels[own], minlength=finest.count))
    colours = colours_of([sample.adata for sample in samples], key.label)
    fit = {
        "id": fingerprint(samples, key),
        "levels": _described(groups, np.array(sizes), stored.names, colours),
    }
    own_codes = stored.all_domains.labels[examples]
    return [Levels(leaves, own_codes, sure, fit) for leaves, sure in parts]


def _described(
    groups: dict[int, Ints], sizes: Ints, found: list[str], colours: dict[str, str]
) -> list[Json]:
    """`sizes` is sections × leaves. Names and colours pass outwards from the domains found."""
    names = {len(found): found}
    for count in sorted(groups, key=lambda count: abs(count - len(found)))[1:]:
        nearest = min(names, key=lambda other: abs(other - count))
        overlaps = np.zeros((nearest, count))
        np.add.at(overlaps, (groups[nearest], groups[count]), sizes.sum(axis=0))
        names[count] = inherited_names(overlaps, names[nearest], colours)
        colours = with_colours(colours, names[count])
    return [
        {
            "found": count == len(found),
            "groups": codes.tolist(),
            "sizes": (sizes @ np.eye(count, dtype=int)[codes]).tolist(),
            "domains": [
                {
                    "id": name,
                    "colour": colours[name],
                    "recut": name if count == len(found) else str(number),
                }
                for number, name in enumerate(names[count], start=1)
            ],
        }
        for count, codes in groups.items()
    ]
