"""Short lists that say what each domain holds."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from tissuedomains.analysis.geometry import Territory
from tissuedomains.analysis.signatures import LEAST_SCORE
from tissuedomains.analysis.structures import find_structures
from tissuedomains.analysis.totals import group_sums, members_of, shares_and_enrichment
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.outputs.report.packing import Json
from tissuedomains.outputs.report.section import Contents
from tissuedomains.readers import spots

LISTED = 4
LEAST_SHARE = 0.01

type Lists = Iterator[list[Json]]
"""The entries of each domain in turn."""


def findings(contents: Contents, labels: Ints, count: int) -> list[list[Json]]:
    """For each code below `count`, its titled lists."""
    kinds: dict[str, Callable[[Contents, Ints, int], Lists]] = {
        "Cell types and enrichment": _cell_types,
        "Signatures": _signatures,
        "Gene factors": _factors,
    }
    found: list[list[Json]] = [[] for _ in range(count)]
    for title, kind in kinds.items():
        for own, entries in zip(found, kind(contents, labels, count), strict=False):
            own += [{"title": title, "entries": entries}] * bool(entries)
    return found


def structure_findings(contents: Contents, ground: Territory, labels: Ints) -> dict[int, Json]:
    """By code. `ground` is the territory of these labels."""
    places = spots.coordinates(contents.adata)[:, :2].astype(float)
    placed = np.isfinite(places).all(axis=1)
    table = find_structures(ground, places[placed], labels[placed], int(labels.max()) + 1).table
    found = {}
    for code, own in table.groupby("domain"):
        entries = [{"name": "Separate pieces", "text": f"{len(own):,}"}]
        if len(own) > 1:
            entries += [
                {"name": "The largest", "text": f"{own['spots'].max() / own['spots'].sum():.0%}"},
                {"name": "Cut by the section's edge", "text": f"{own['at_edge'].sum():,}"},
            ]
        found[int(code)] = {"title": "Structures", "entries": entries}
    return found


def _leading(merits: Floats, least: float) -> list[int]:
    return [number for number in np.argsort(-merits)[:LISTED] if merits[number] >= least]


def _means(values: pd.DataFrame, labels: Ints, count: int) -> tuple[Floats, Floats]:
    """Of each domain, and of all spots, over those that have values."""
    members = members_of(np.where(values.iloc[:, 0].notna(), labels, -1), count)
    sums, sizes = members @ values.to_numpy(), members.sum(axis=1)
    return sums / sizes.clip(1)[:, None], sums.sum(axis=0) / max(sizes.sum(), 1)


def _cell_types(contents: Contents, labels: Ints, count: int) -> Lists:
    if (types := contents.cell_types) is None:
        return
    tables = shares_and_enrichment(group_sums(types.amounts, labels, count))
    for shares, enrichment in zip(*tables, strict=True):
        yield [
            {
                "name": types.names[number],
                "layer": contents.cell_type_layer(types.names[number]),
                "share": round(shares[number], 3),
                "text": f"{shares[number]:.0%} · {enrichment[number]:.1f}×",
            }
            for number in _leading(shares, LEAST_SHARE)
        ]


def _signatures(contents: Contents, labels: Ints, count: int) -> Lists:
    if (scores := contents.signatures) is None:
        return
    for means in _means(scores, labels, count)[0]:
        yield [
            {
                "name": (name := scores.columns[number]),
                "layer": contents.signature_layer(name),
                "text": f"{means[number]:+.2f}",
                "isName": True,
            }
            for number in _leading(means, LEAST_SCORE)
        ]


def _factors(contents: Contents, labels: Ints, count: int) -> Lists:
    if (factors := contents.factors) is None:
        return
    means, overall = _means(factors, labels, count)
    for shares in means:
        yield [
            {
                "name": (name := factors.columns[number]),
                "layer": name,
                "note": contents.factor_genes.get(name),
                "share": round(shares[number], 3),
                "text": f"{shares[number]:.0%} of counts",
            }
            for number in _leading(shares - overall, LEAST_SHARE / 10)
        ]
