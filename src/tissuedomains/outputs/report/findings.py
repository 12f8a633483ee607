"""Short lists that say what each domain holds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tissuedomains.analysis.factor_links import inside_and_outside
from tissuedomains.core.arrays import Ints
from tissuedomains.outputs.report.packing import Json
from tissuedomains.outputs.report.section import Contents

LISTED = 4

type Finding = Iterator[tuple[int, list[Json]]]
"""Each domain's code, and its entries."""


def findings(contents: Contents, labels: Ints, count: int) -> list[list[Json]]:
    """For each code below `count`, its titled lists."""
    found: list[list[Json]] = [[] for _ in range(count)]
    for title, finding in {"Gene factors": _factors}.items():
        for code, entries in finding(contents, labels):
            found[code] += [{"title": title, "entries": entries}] * bool(entries)
    return found


def _factors(contents: Contents, labels: Ints) -> Finding:
    if (factors := contents.factors) is None:
        return
    rows = (labels >= 0) & factors.notna().all(axis=1).to_numpy()
    inside, outside = inside_and_outside(factors.to_numpy()[rows], pd.Series(labels[rows]))
    for code, shares in inside.iterrows():
        excess = (shares - outside.loc[code]).to_numpy()
        entries = [
            {"name": name, "layer": name, "note": contents.factor_genes.get(name)}
            | {"share": round(shares[number], 3), "text": f"{shares[number]:.0%} of counts"}
            for number in np.argsort(-excess)[:LISTED]
            if excess[number] > 0
            for name in [factors.columns[number]]
        ]
        yield int(code), entries
