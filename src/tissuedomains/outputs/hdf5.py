"""Writing AnnData so that a full disk is an ordinary error."""

import io
import warnings
from pathlib import Path
from typing import Any

import anndata
import h5py
from anndata import AnnData


class _Patient(io.FileIO):
    """Holds an error back until HDF5 has closed the file. A failed write can crash that library."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        left = whole = memoryview(data).cast("B")
        while len(left) and self.error is None:
            try:
                left = left[super().write(left) :]
            except OSError as error:
                self.error = error
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return 0


def write_h5ad(adata: AnnData, path: Path) -> None:
    with _Patient(path, "w+") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with (
                anndata.settings.override(allow_write_nullable_strings=True),
                h5py.File(stream, "w") as file,
            ):
                anndata.io.write_elem(file, "/", adata)
                # Releases of anndata before 0.12 cannot read a stored None.
                for name in ("X", "raw"):
                    if getattr(adata, name) is None and name in file:
                        del file[name]
        finally:
            if stream.error:
                raise stream.error
