"""`report.html`: one file that works offline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from tissuedomains.analysis.markers import RankSums
from tissuedomains.api.explain import Shapes
from tissuedomains.api.pooling import Pool
from tissuedomains.cohort.section import Section
from tissuedomains.outputs.report.backdrop import scan_backdrop, stored_backdrop
from tissuedomains.outputs.report.facts import Describer
from tissuedomains.outputs.report.genes import stored_counts
from tissuedomains.outputs.report.levels import Levels
from tissuedomains.outputs.report.packing import (
    Json,
    as_json,
    packed,
    packed_codes,
    packed_json,
    packed_shares,
)
from tissuedomains.outputs.report.scan import open_scan
from tissuedomains.outputs.report.section import Contents
from tissuedomains.outputs.report.template import render
from tissuedomains.outputs.run import Run

# A cohort's sections share these, which keep the file small enough to mail.
MOST_SPOTS, MOST_ENTRIES, MOST_PIXELS = 250_000, 5e6, 16e6


@dataclass(frozen=True)
class SectionPart:
    """One section's share of the report, which no longer needs its counts."""

    fit: Json
    section: str
    counts: str
    markers: dict[str, list[str]]
    is_cells: bool


def report_section(
    run: Run,
    sample: Section,
    levels: Levels,
    shapes: Shapes,
    *,
    pools: Sequence[Pool] | None = None,
    sums: Sequence[RankSums] | None = None,
) -> SectionPart:
    """Give the section's `pools`, and their rank `sums` by leaf, if they are at hand."""
    share, key, obs = 1 / len(run.samples), run.key, sample.adata.obs
    contents = Contents(sample, key, int(MOST_SPOTS * share), pools)
    shown, cuts = contents.layout.shown, levels.fit["levels"]
    is_marked = obs[key.marks].notna().to_numpy() if key.marks in obs else np.zeros(len(obs), bool)
    labels = obs[key.label].cat.codes.to_numpy()
    describer = Describer(contents, levels.leaves, levels.n_leaves, labels, shapes, is_marked, sums)
    details = [
        describer.describe(np.array(cut["groups"]), confidence)
        for cut, confidence in zip(cuts, levels.confidences, strict=True)
    ]
    found = next(number for number, cut in enumerate(cuts) if cut["found"])
    section: Json = contents.packed() | {
        "picture": _picture(contents, MOST_PIXELS * share),
        "barcodes": packed_json(sample.adata.obs_names[shown].tolist()),
        "leaves": packed_codes(levels.leaves[shown]),
        "confidence": [packed_shares(one[shown], 100) for one in levels.confidences],
        "details": packed_json(details),
    }
    counts, room = [], MOST_ENTRIES * share
    assays = list(zip(contents.pools, describer.rank_sums, section["assays"], strict=True))
    for pool, ranks, assay in assays:
        listed = _listed([details[found], *details], pool.assay)
        kept, values = stored_counts(pool, ranks, listed, shown, room / len(assays))
        assay["stored"] = None if kept is None else packed(kept, "uint32")
        counts.append(values)
    markers = {
        domain["id"]: [marker["name"] for marker in facts["markers"]]
        for domain, facts in zip(cuts[found]["domains"], details[found]["domains"], strict=True)
        if facts
    }
    return SectionPart(
        levels.fit, as_json(section), as_json(counts), markers, contents.layout.is_cells
    )


def write_report(
    run: Run, parts: Sequence[SectionPart], cohort: Mapping[str, Any], notes: Sequence[str]
) -> None:
    fits: dict[str, Json] = {}
    data: dict[str, str] = {}
    for number, part in enumerate(parts):
        fits.setdefault(part.fit["id"], part.fit | {"sections": []})["sections"].append(number)
        data |= {f"section-{number}": part.section, f"counts-{number}": part.counts}
    spot = "cell" if all(part.is_cells for part in parts) else "spot"
    page = render(
        run.samples,
        run.key,
        {"live": False, "spot": spot, "fits": list(fits.values())},
        has_markers=any(any(part.markers.values()) for part in parts),
        data=data,
        tests=cohort.get("tests", []),
        notes=notes,
        outline=[
            (one.name, part.markers.items()) for one, part in zip(run.samples, parts, strict=True)
        ],
    )
    run.path("report.html").write_text(page, encoding="utf-8")


def _picture(contents: Contents, most_pixels: float) -> Json | None:
    label = contents.key.label
    with open_scan(contents.sample, label) as scan:
        if scan:
            return scan_backdrop(scan, contents.layout, most_pixels)
    return stored_backdrop(contents.adata, label, contents.layout, most_pixels)


def _listed(details: Sequence[Json], assay: str) -> list[str]:
    """The markers of each count in turn, and within a count every domain's best first."""
    return [
        marker["name"]
        for level in details
        for rank in zip_longest(*(facts["markers"] for facts in level["domains"] if facts))
        for marker in rank
        if marker and marker["assay"] == assay
    ]
