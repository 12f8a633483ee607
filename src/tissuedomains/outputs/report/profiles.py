"""A result's strongest gradients, as rows of a table with a small curve each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tissuedomains.outputs.kept import GRADIENTS
from tissuedomains.outputs.report.packing import Json

WIDTH, HEIGHT = 160, 24


def gradient_table(record: Mapping[str, Any]) -> Json | None:
    kept = record.get(GRADIENTS)
    if kept is None or not len(kept["feature"]):
        return None
    positions, layers = np.asarray(kept["positions"]), list(kept["layers"])
    across = WIDTH * (positions - positions[0]) / (np.ptp(positions) or 1)
    rows = []
    for number, means in enumerate(np.asarray(kept["means"])):
        known, peak = ~np.isnan(means), float(kept["peak"][number])
        down = HEIGHT * (means[known].max() - means[known]) / (np.ptp(means[known]) or 1)
        rows.append(
            {
                "name": kept["feature"][number],
                "peak": layers[min(int(peak), len(layers) - 1)]
                if layers
                else f"{peak:+,.0f} {kept['unit']}",
                "explained": f"{kept['explained'][number]:.0%}",
                "points": " ".join(map("{:.0f},{:.1f}".format, across[known], down, strict=True)),
            }
        )
    axis = f"{layers[0]} to {layers[-1]}" if layers else "inside the border to outside"
    return {"rows": rows, "axis": axis, "width": WIDTH, "height": HEIGHT}
