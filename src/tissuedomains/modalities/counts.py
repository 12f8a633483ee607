"""Finding raw counts in an AnnData, so that nothing is normalised twice."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats, Matrix, Sparse
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.core.progress import Progress
from tissuedomains.embedding.scaling import with_data
from tissuedomains.readers.controls import TYPE_COLUMNS
from tissuedomains.readers.tables import find_column

COUNT_LAYERS = ("counts", "count", "raw_counts", "raw", "umi", "counts_raw", "raw_count")
# log1p of any real count per million, even in base 2, is below this.
LARGEST_LOGGED_VALUE = 21.0
VALUES_AT_A_TIME = 1 << 18


@dataclass(frozen=True)
class Stored:
    """A matrix that may hold counts."""

    place: str
    values: Sparse
    """Tidy float32 rows. They may share memory with the AnnData, so they are never written to."""
    features: pd.DataFrame
    is_signed: bool
    is_raw: bool
    """Whether it holds whole counts, apart from the brightness of stains."""

    def without(self, features: Bools) -> Stored:
        kept = np.flatnonzero(~features)
        return stored(self.place, self.values[:, kept], self.features.iloc[kept])


def stored_matrices(adata: AnnData) -> Iterator[Stored]:
    if (stated := keys.stated(adata.uns, "layer")) and stated in adata.layers:
        yield stored(f"layers[{stated!r}]", adata.layers[stated], adata.var)
        return
    if adata.X is not None:
        yield stored("X", adata.X, adata.var)
    layers = {name.lower(): name for name in adata.layers if name}
    for name in (layers[usual] for usual in COUNT_LAYERS if usual in layers):
        yield stored(f"layers[{name!r}]", adata.layers[name], adata.var)
    if adata.raw is not None:
        yield stored("raw", adata.raw.X, adata.raw.var)


def stored(place: str, matrix: Matrix, features: pd.DataFrame) -> Stored:
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix, np.float32)
    rows = sparse.csr_array(matrix, dtype=np.float32)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    checks = thread_map(lambda span: _check(rows.data[span]), spans(rows.nnz, VALUES_AT_A_TIME))
    n_broken, n_zeros, signed, fractional = np.sum([(0, 0, 0, 0), *checks], axis=0)
    if n_broken:
        raise InputError(
            f"{place} has {n_broken:,} missing or infinite values. Replace them, with 0 if "
            "nothing was detected."
        )
    if n_zeros:
        rows = rows.copy()
        rows.eliminate_zeros()
    return Stored(place, rows, features, bool(signed), not fractional or _is_raw(rows, features))


def _is_raw(rows: Sparse, features: pd.DataFrame) -> bool:
    """Fractions of proteins, beside whole counts of genes, are as they were measured."""
    is_stain = np.zeros(len(features), bool)
    if (types := find_column(features, TYPE_COLUMNS)) is not None:
        is_stain = np.array(types.astype(str).str.contains("(?i)protein|antibody"), bool)
        is_stain &= ~is_stain.all()
    if keys.IS_INTENSITY in features:
        is_stain |= features[keys.IS_INTENSITY].eq(True).to_numpy(bool, na_value=False)
    return bool(is_stain.any()) and is_whole(rows.data[~is_stain[rows.indices]])


def _check(values: Floats) -> tuple[int, int, bool, bool]:
    low, high = values.min(), values.max()
    n_broken = 0 if np.isfinite([low, high]).all() else int((~np.isfinite(values)).sum())
    return n_broken, 0 if low > 0 else int((values == 0).sum()), bool(low < 0), not is_whole(values)


def find_counts(places: Iterable[Stored], progress: Progress) -> tuple[Sparse, pd.DataFrame] | None:
    """Whole counts from wherever they are, or else the nearest thing that can be recovered."""
    fallback = None
    for number, one in enumerate(places):
        if one.is_signed:
            continue
        if one.is_raw:
            if number:
                progress.note(f"X is not raw counts, so those in {one.place} were used.")
            return one.values, one.features
        fallback = fallback or one
    if fallback is None:
        return None
    return undo_normalisation(fallback.values, fallback.place, progress), fallback.features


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
