"""The size of the domains sought, as smoothing steps and as a length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tissuedomains.cohort.scoring import Scored
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import Settings
from tissuedomains.methods import default
from tissuedomains.spatial.smoothing import step_width

MICRONS, UNKNOWN = "µm", "coordinate units"
# Surroundings of about 30,000 spots.
STEPS_LIMIT = 2500


def chosen_scale(sections: Sequence[Scored], settings: Settings) -> tuple[int, dict[str, Any]]:
    """The steps, and their record. The width that they cover grows with their square root."""
    widths = np.array([step_width(one.tissue.graph, one.tissue.coordinates) for one in sections])
    scales = np.array([one.record["microns_per_unit"] or np.nan for one in sections])
    unit = UNKNOWN if np.isnan(scales).all() else MICRONS
    step = max(float(np.nanmedian(widths * scales if unit == MICRONS else widths)), 1e-30)
    size, steps = settings.domain_size, settings.smoothing
    if size is not None:
        if settings.preset != "default" or steps is not None:
            raise InputError("--domain-size goes with neither --preset paper nor `smoothing`.")
        extent = np.sqrt(max(len(one.tissue.rows) for one in sections)) / 2
        if size > (most := step * min(extent, np.sqrt(STEPS_LIMIT))):
            raise InputError(
                f"--domain-size can be up to {most:.3g} {unit} here, and is {size:g}. Give a "
                "smaller one, or check the unit. For broader domains of cells, add --bin-size."
            )
        steps = round((size / step) ** 2)
    if is_chosen := steps is None:
        steps = default.smoothing([one.tissue.coordinates for one in sections])
    size = float(f"{step * np.sqrt(steps):.3g}")
    return steps, {"size": size, "unit": unit, "steps": steps, "chosen": is_chosen}
