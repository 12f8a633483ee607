"""Nested dataclasses of arrays, as JSON beside plain arrays. Nothing is pickled."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from tissuedomains.core.arrays import Arrays

LAYOUT = "layout"


def to_arrays(value: Any) -> Arrays:
    """Numbered arrays, and under `LAYOUT` the UTF-8 JSON that puts them together."""
    arrays: dict[str, Any] = {}

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            arrays[name := str(len(arrays))] = np.array(item, order="C")
            return {"$array": name}
        if is_dataclass(item):
            own = {field.name: getattr(item, field.name) for field in fields(item)}
            return {"$kind": type(item).__name__, **own}
        return item.item()

    layout = json.dumps(value, default=encode).encode()
    return {**arrays, LAYOUT: np.frombuffer(layout, np.uint8)}


def from_arrays(arrays: Arrays, kinds: Iterable[type]) -> Any:
    """Builds the dataclasses in `kinds`, and no other objects."""
    known = {kind.__name__: kind for kind in kinds}

    def decode(item: Mapping[str, Any]) -> Any:
        if "$array" in item:
            return arrays[item["$array"]]
        if "$kind" in item:
            return known[item["$kind"]](**{name: item[name] for name in item.keys() - {"$kind"}})
        return item

    return json.loads(arrays[LAYOUT].tobytes(), object_hook=decode)
