"""The domains at other counts, for the report's slider. A cohort's sections share them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tissuedomains.api.guidance import inherited_names
from tissuedomains.api.recut import Stored
from tissuedomains.api.results import load
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.cohort.section import Section
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.settings import MAX_DOMAINS
from tissuedomains.outputs.report.identity import lasting_names, with_colours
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
    named = _named(groups, np.sum(sizes, axis=0), stored.names, colours)
    levels = [
        {
            "found": count == found,
            "groups": codes.tolist(),
            "sizes": (sizes @ np.eye(count, dtype=int)[codes]).tolist(),
            "domains": [
                {"id": name, "colour": colour, "recut": recut}
                for (name, colour), recut in zip(
                    named[count].items(), _recut_names(stored, finest, codes), strict=True
                )
            ],
        }
        for count, codes in groups.items()
    ]
    fit = {"id": fingerprint(samples, key), "levels": levels}
    own_codes = stored.all_domains.labels[examples]
    return [Levels(leaves, own_codes, sure, fit) for leaves, sure in parts]


def _named(
    groups: dict[int, Ints], sizes: Ints, found: list[str], colours: dict[str, str]
) -> dict[int, dict[str, str]]:
    """For each count, its domains' names and colours. They pass outwards from those `found`."""
    names = {len(found): found}
    for count in sorted(groups, key=lambda count: abs(count - len(found)))[1:]:
        nearest = min(names, key=lambda other: abs(other - count))
        overlaps = np.zeros((nearest, count))
        np.add.at(overlaps, (groups[nearest], groups[count]), sizes)
        names[count] = lasting_names(overlaps, names[nearest], colours)
        colours = with_colours(colours, names[count])

    def title(count: int, code: int) -> str:
        """A merged domain shows every name that the user gave to its parts."""
        parts = np.unique(groups[len(found)][groups[count] == code]) if count < len(found) else ()
        given = [found[part] for part in parts if not found[part].isdecimal()]
        joined = " + ".join(given)
        return joined if given and (len(given) == 1 or joined not in found) else names[count][code]

    return {
        count: {title(count, code): colours[name] for code, name in enumerate(own)}
        for count, own in names.items()
    }


def _recut_names(stored: Stored, finest: Domains, groups: Ints) -> list[str]:
    """What the result calls these domains, once `recut` has made them."""
    if (count := groups.max() + 1) == stored.domains.count:
        return stored.names
    if "guided" in stored.results[0].record:
        return inherited_names(stored.domains.labels, stored.names, groups[finest.labels])
    return [str(number + 1) for number in range(count)]
