"""Costly arrays, kept in the user's cache folder under a digest of what made them."""

import hashlib
import io
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from tissuedomains.core.arrays import Arrays
from tissuedomains.core.version import __version__

MOST_BYTES = 5 * 2**30
SUFFIX = ".tissuedomains.npz"
CHECKSUM_BYTES = 4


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

    @classmethod
    def chosen(cls, choice: bool | str | os.PathLike[str]) -> Self:
        if choice is True:
            from platformdirs import user_cache_path

            return cls(user_cache_path("tissuedomains"))
        return cls(Path(choice).expanduser() if choice else None)

    def fetch(self, key: Callable[[], str], compute: Callable[[], Arrays]) -> Arrays:
        """The stored arrays, or else those of `compute`. A damaged entry is a miss."""
        if self.folder is None:
            return compute()
        path = self.folder / (key() + SUFFIX)
        if (stored := _load(path)) is not None:
            with suppress(OSError):
                path.touch()
            return stored
        computed = compute()
        with suppress(OSError):
            _store(path, computed)
            _evict(self.folder)
        return computed


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(CHECKSUM_BYTES)


def _load(path: Path) -> Arrays | None:
    """The archive's own checksums leave out its names and headers, so one more covers it all."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    archive, checksum = memoryview(content)[:-CHECKSUM_BYTES], content[-CHECKSUM_BYTES:]
    if not archive or _checksum(archive) != checksum:
        return None
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        return dict(arrays)


def _store(path: Path, arrays: Arrays) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    handle, unfinished = tempfile.mkstemp(SUFFIX, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file, io.BytesIO() as archive:
            np.savez(archive, allow_pickle=False, **arrays)
            file.write(archive.getbuffer())
            file.write(_checksum(archive.getbuffer()))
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
