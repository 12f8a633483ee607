"""Finding raw counts in an AnnData, so that nothing is normalised twice."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Matrix, Sparse
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.embedding.scaling import with_data

# log1p of any real count per million, even in base 2, is below this.
LARGEST_LOGGED_VALUE = 21.0


def stored_matrices(adata: AnnData) -> Iterator[tuple[str, Sparse, pd.DataFrame]]:
    """Each place that may hold counts: its name, its values and its features."""
    if adata.X is not None:
        yield "X", as_sparse(adata.X, "X"), adata.var
    layers = {name.lower(): name for name in adata.layers if name}
    for name in (layers[usual] for usual in keys.COUNT_LAYERS if usual in layers):
        yield f"layers[{name!r}]", as_sparse(adata.layers[name], name), adata.var
    if adata.raw is not None:
        yield "raw", as_sparse(adata.raw.X, "raw"), adata.raw.var


def as_sparse(matrix: Matrix, source: str) -> Sparse:
    """Tidy float32 rows. They may share memory with `matrix`, so they are never written to."""
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix, np.float32)
    rows = sparse.csr_array(matrix, dtype=np.float32)
    if not rows.has_canonical_format or not rows.data.all():
        rows = rows.copy()
        rows.sum_duplicates()
        rows.eliminate_zeros()
    if not np.isfinite(rows.data).all():
        raise InputError(
            f"{source} has {np.count_nonzero(~np.isfinite(rows.data)):,} missing or infinite "
            "values. Replace them, with 0 if nothing was detected."
        )
    return rows


def find_counts(adata: AnnData, progress: Progress) -> tuple[Sparse, pd.DataFrame] | None:
    """Whole counts from wherever they are, or else the nearest thing that can be recovered."""
    fallback = None
    for place, values, features in stored_matrices(adata):
        if values.nnz and values.data.min() < 0:
            continue
        if is_whole(values.data):
            if place != "X":
                progress.note(f"X is not raw counts, so those in {place} were used.")
            return values, features
        fallback = fallback or (place, values, features)
    if fallback is None:
        return None
    place, values, features = fallback
    return undo_normalisation(values, place, progress), features


def is_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def undo_normalisation(values: Sparse, place: str, progress: Progress) -> Sparse:
    """Invert `normalize_total` and `log1p`. A spot's smallest value is usually one count."""
    looks_logged = values.data.max() < LARGEST_LOGGED_VALUE
    sizes = np.diff(values.indptr)
    starts, sizes = values.indptr[:-1][sizes > 0], sizes[sizes > 0]
    for base in (None, np.e, 2.0) if looks_logged else (None,):
        linear = np.expm1(values.data * np.log(base)) if base else values.data
        counts = linear / np.repeat(np.minimum.reduceat(linear, starts), sizes)
        error = np.abs(counts - np.rint(counts))
        is_exact = np.maximum.reduceat(error - 1e-4 * counts, starts) < 0.01
        # A row of ones is whole in every base, and proves nothing.
        is_telling = np.maximum.reduceat(counts, starts) > 1.001
        if is_telling.any() and is_exact[is_telling].mean() > 0.8:
            progress.note(f"{place} was normalised, so the counts were recovered from it.")
            return with_data(values, np.where(error < 0.05, np.rint(counts), counts))
    if looks_logged:
        progress.note(f"{place} looks log-transformed, so the logarithm was undone first.")
        return with_data(values, np.expm1(values.data))
    return values
