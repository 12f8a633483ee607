"""Writing AnnData that older readers open, and so that a full disk is an ordinary error."""

import io
import warnings
from pathlib import Path
from typing import Any

import h5py
import pandas as pd
from anndata import AnnData
from anndata.experimental import write_dispatched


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


def _write_plainly(
    write: Any, store: Any, key: str, element: Any, *, iospec: Any, dataset_kwargs: Any
) -> None:
    """R, and anndata before 0.12, know neither nullable strings nor a stored None."""
    if iospec.encoding_type == "nullable-string-array":
        plain = pd.Categorical(element) if element.isna().any() else element.to_numpy(object)
        write_dispatched(store, key, plain, _write_plainly, dataset_kwargs=dataset_kwargs)
    elif element is not None:
        write(store, key, element, dataset_kwargs=dataset_kwargs)


def write_h5ad(adata: AnnData, path: Path) -> None:
    with _Patient(path, "w+") as stream, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=f"anndata|h5py|{__name__}")
        try:
            with h5py.File(stream, "w") as file:
                write_dispatched(file, "/", adata, _write_plainly)
        finally:
            if stream.error:
                raise stream.error
