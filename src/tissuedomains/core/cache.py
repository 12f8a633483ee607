"""Costly arrays, kept in the user's cache folder under a digest of what made them."""

import hashlib
import os
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tissuedomains.core.arrays import Arrays
from tissuedomains.core.version import __version__

MOST_BYTES = 5 * 2**30
SUFFIX = ".tissuedomains.npz"


def digest(*parts: Any) -> str:
    """Of arrays, of files by their content, and of anything else by its `repr`."""
    total = hashlib.sha256(__version__.encode())
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        elif isinstance(part, np.ndarray):
            total.update(f"{part.dtype}{part.shape}".encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(f"{part!r}\0".encode())
    return total.hexdigest()


@dataclass(frozen=True)
class Cache:
    folder: Path | None
    """None turns the cache off."""

    @staticmethod
    def chosen(choice: bool | str | os.PathLike[str]) -> Cache:
        if choice is True:
            from platformdirs import user_cache_path

            return Cache(user_cache_path("tissuedomains"))
        return Cache(Path(choice).expanduser() if choice else None)

    def fetch(self, key: Callable[[], str], compute: Callable[[], Arrays]) -> Arrays:
        """The stored arrays, or else those of `compute`. A damaged entry is a miss."""
        if self.folder is None:
            return compute()
        path = self.folder / (key() + SUFFIX)
        with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
            with suppress(OSError):
                path.touch()
            return arrays
        computed = compute()
        with suppress(OSError):
            _store(path, computed)
            _evict(self.folder)
        return computed


def _store(path: Path, arrays: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    handle, unfinished = tempfile.mkstemp(SUFFIX, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        Path(unfinished).replace(path)
    finally:
        Path(unfinished).unlink(missing_ok=True)


def _evict(folder: Path) -> None:
    """Drop the entries that were used longest ago."""
    kept = 0
    for path in sorted(folder.glob("*" + SUFFIX), key=lambda one: -one.stat().st_mtime_ns):
        kept += path.stat().st_size
        if kept > MOST_BYTES:
            path.unlink()
