"""Nested dataclasses as named arrays beside JSON. Nothing is pickled, and no class is named.

An array's name is its path, such as `strands/rna/projection/loadings`.
"""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from tissuedomains.core.arrays import Arrays

LAYOUT, ARRAY = "layout", "$array"


def to_arrays(value: Any) -> Arrays:
    """The arrays by their paths, and under `LAYOUT` all else, as UTF-8 JSON."""
    arrays: dict[str, Any] = {}

    def plain(item: Any, path: str) -> Any:
        if isinstance(item, np.ndarray):
            arrays[path[1:]] = np.asarray(item, order="C")
            return {ARRAY: path[1:]}
        if is_dataclass(item):
            item = {field.name: getattr(item, field.name) for field in fields(item)}
        if isinstance(item, Mapping):
            return {name: plain(one, f"{path}/{name}") for name, one in item.items()}
        if isinstance(item, list | tuple) and item and not isinstance(item[0], str):
            return [plain(one, f"{path}/{number}") for number, one in enumerate(item)]
        return item.item() if isinstance(item, np.generic) else item

    layout = json.dumps(plain(value, "")).encode()
    return {**arrays, LAYOUT: np.frombuffer(layout, np.uint8)}


def as_tree(arrays: Arrays) -> Any:
    """Dictionaries and lists, with the arrays in their places."""
    return json.loads(
        arrays[LAYOUT].tobytes(),
        object_hook=lambda item: arrays[item[ARRAY]] if ARRAY in item else item,
    )


def built(kind: Any, tree: Any) -> Any:
    """The value of that type that a tree describes. Its annotations say what each part is."""
    origin, parts = get_origin(kind), get_args(kind)
    if not isinstance(tree, dict | list):
        return tree
    if origin is Union:
        fitting = (one for one in parts if not is_dataclass(one) or _names(one) == set(tree))
        return built(next(fitting), tree)
    if is_dataclass(kind) and isinstance(kind, type) and isinstance(tree, dict):
        kinds = get_type_hints(kind)
        return kind(**{name: built(kinds[name], one) for name, one in tree.items()})
    if origin in (dict, Mapping) and isinstance(tree, dict):
        return {name: built(parts[1], one) for name, one in tree.items()}
    return [built(parts[0], one) for one in tree] if origin is list and parts != (str,) else tree


def _names(kind: Any) -> set[str]:
    return {field.name for field in fields(kind)}
