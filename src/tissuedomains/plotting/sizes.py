"""The sizes that a figure may have. They can be checked without matplotlib."""

from collections.abc import Mapping
from typing import Any

from tissuedomains.core.errors import InputError

LIMITS = {
    "width": (20, 2000, " millimetres"),
    "height": (15, 2000, " millimetres"),
    "dpi": (20, 4800, ""),
    "font_size": (1, 72, " points"),
}


def check_sizes(sizes: Mapping[str, Any]) -> None:
    for name, (low, high, unit) in LIMITS.items():
        if (value := sizes.get(name)) is not None and not low <= value <= high:
            raise InputError(
                f"A figure's {name} must be from {low} to {high}{unit}, not {value:g}."
            )
