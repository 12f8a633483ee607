"""What else the map can be coloured by, apart from domains and single features."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.outputs.report.packing import Json, packed_codes, packed_shares
from tissuedomains.plotting.colours import palette

STEPS = 250
TAIL = 0.005


@dataclass(frozen=True)
class Layer:
    name: str
    values: pd.Categorical | Floats
    """For each row of the section."""
    unit: str = ""
    group: str | None = None
    note: str | None = None

    def packed(self, shown: Ints) -> Json:
        about = {"name": self.name, "unit": self.unit, "group": self.group, "note": self.note}
        if isinstance(self.values, pd.Categorical):
            names = self.values.categories.astype(str)
            entries = [
                {"name": name, "colour": colour}
                for name, colour in zip(names, palette(len(names)), strict=True)
            ]
            codes = packed_codes(self.values.codes[shown], "uint16")
            return about | {"entries": entries, "codes": codes}
        values = self.values[shown]
        low, high = self.limits(values)
        codes = packed_shares((values - low) / (high - low), STEPS)
        return about | {"codes": codes, "low": low, "high": high, "steps": STEPS}

    @staticmethod
    def limits(values: Floats) -> tuple[float, float]:
        """The ends of the colour bar. A few extreme spots lie beyond them."""
        known = values[np.isfinite(values)]
        if not len(known):
            return 0.0, 1.0
        low, high = np.quantile(known, [TAIL, 1 - TAIL]).tolist()
        return low, high if high > low else max(float(known.max()), low + 1)
