"""A model's file: safetensors, which holds only arrays and text. docs/model.md lists them."""

import hashlib
import tempfile
from os import PathLike
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from tissuedomains.core.archive import as_tree, built, to_arrays
from tissuedomains.core.arrays import Arrays
from tissuedomains.core.errors import InputError, reading
from tissuedomains.methods.model import Model

MODEL_FILE = "model.safetensors"
MODEL_VERSION = 2
VERSION, CHECKSUM = "format_version", "sha256"


def to_bytes(model: Model) -> bytes:
    arrays = {**to_arrays(model), VERSION: np.array([MODEL_VERSION], np.int32)}
    # Release 0.3.0 looks in the header, and then says that it needs upgrading.
    return save(arrays | {CHECKSUM: _checksum(arrays)}, {"tissuedomains_model": str(MODEL_VERSION)})


def from_bytes(content: bytes, source: Path) -> Model:
    with reading(source, "a tissuedomains model"):
        arrays = load(content)
        if "layout" not in arrays:
            raise InputError(f"{source} is not a tissuedomains model. Give a run's {MODEL_FILE}.")
        if CHECKSUM not in arrays and VERSION not in arrays:
            from tissuedomains.methods.format_1 import migrated

            return built(Model, migrated(as_tree(arrays)))
        if arrays[VERSION][0] > MODEL_VERSION:
            raise InputError(f"A newer release of tissuedomains made {source}. Upgrade to open it.")
        if not np.array_equal(arrays.pop(CHECKSUM), _checksum(arrays)):
            raise InputError(
                f"{source} is damaged: its arrays do not match its checksum. Copy it again."
            )
        return built(Model, as_tree(arrays))


def _checksum(arrays: Arrays) -> np.ndarray:
    total = hashlib.sha256()
    for name, values in sorted(arrays.items()):
        total.update(f"{name} {values.dtype} {list(values.shape)}\n".encode())
        total.update(values.tobytes())
    return np.frombuffer(total.digest(), np.uint8)


def save_model(model: Model, path: str | PathLike[str]) -> None:
    path = Path(path).expanduser()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        unfinished = Path(folder, path.name)
        unfinished.write_bytes(to_bytes(model))
        unfinished.replace(path)


def load_model(source: str | PathLike[str]) -> Model:
    """From its file, or from the results folder that holds it."""
    path = Path(source).expanduser()
    if path.is_dir() and not (path := path / MODEL_FILE).exists():
        raise InputError(
            f"{source} has no {MODEL_FILE}. `tissuedomains run` writes one, unless it is given "
            "--labels-only."
        )
    with reading(path, "a tissuedomains model"):
        return from_bytes(path.read_bytes(), path)
