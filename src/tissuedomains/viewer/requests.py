"""What the page may ask for, checked before anything acts on it."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tissuedomains.core.errors import InputError
from tissuedomains.outputs.report.packing import Json

type Checks = Mapping[str, Callable[[Any], object]]
LONGEST_NAME = 200
UNSTORABLE = re.compile(r"[\0\ud800-\udfff]")


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not UNSTORABLE.search(value)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _is_new_name(value: Any) -> bool:
    return _is_name(value) and len(value) <= LONGEST_NAME and not re.search("[\0-\x1f]", value)


STEPS: dict[str, Checks] = {
    "mark": {
        "domain": lambda name: name is None or _is_name(name),
        "spots": lambda spots: isinstance(spots, list) and set(map(type, spots)) == {int},
    },
    "rename": {"domain": _is_name, "name": _is_new_name},
    "split": {"domain": _is_name},
    "count": {"count": lambda count: type(count) is int},
    "undo": {},
    "redo": {},
}


@dataclass(frozen=True)
class FigureRequest:
    format: str
    width: float
    """In millimetres."""
    crop: list[float] | None
    """Left, top, right and bottom, on the page's grid."""
    opacity: float
    colour_by: Json
    top: float | None
    """The upper end of a feature's colour bar."""

    checks: ClassVar[Checks] = {
        "format": lambda value: value in ("png", "pdf", "svg"),
        "width": lambda value: _is_number(value) and 40 <= value <= 500,
        "crop": lambda box: (
            box is None or (isinstance(box, list) and len(box) == 4 and all(map(_is_number, box)))
        ),
        "opacity": lambda value: _is_number(value) and 0 <= value <= 1,
        "colour_by": lambda value: isinstance(value, dict),
        "top": lambda value: value is None or _is_number(value),
    }


@dataclass(frozen=True)
class SaveRequest:
    name: str
    replace: bool

    checks: ClassVar[Checks] = {"name": _is_new_name, "replace": lambda one: type(one) is bool}


def parsed[Request: (FigureRequest, SaveRequest)](kind: type[Request], body: object) -> Request:
    return kind(**_checked(body, kind.checks))


def parsed_step(body: Any) -> Json:
    kind = _checked(body, {"kind": lambda kind: kind in list(STEPS)})
    return kind | _checked(body, STEPS[kind["kind"]])


def item(items: Any, position: int) -> Any:
    if not 0 <= position < len(items):
        raise InputError("This result has no such item. Reload the page.")
    return items[position]


def _checked(body: object, checks: Checks) -> Json:
    given = body if isinstance(body, dict) else {}
    for name, is_valid in checks.items():
        if not is_valid(given.get(name)):
            raise InputError(f"That {name} cannot be used: {given.get(name)!r:.60}.")
    return {name: given.get(name) for name in checks}
