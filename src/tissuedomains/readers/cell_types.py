"""Cell types: a label for each cell, or the deconvolved amounts of each type in each spot."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis.totals import members_of
from tissuedomains.core import keys
from tissuedomains.core.arrays import Sparse
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.barcodes import match_barcodes, read_by_barcode
from tissuedomains.readers.tables import (
    BARCODE_COLUMNS,
    as_numbers,
    find_column,
    numbers,
    plain,
    read_table,
)

type Source = str | os.PathLike[str] | pd.Series | pd.DataFrame

TYPE_COLUMNS = ("cell_type", "celltype", "cell_types", "cell-type", "type", "first_type")
OTHER_TYPE_COLUMNS = ("predicted_id", "annotation", "label", "labels", "group", "cluster")
NOT_TYPES = {*keys.SAMPLE_COLUMNS, *sum(keys.COORDINATE_COLUMNS, ()), "", "z", "total", "sum"}
NOT_TYPES |= {"max", "prediction_score_max", keys.IN_TISSUE, "array_row", "array_col"}
# Solvers leave amounts this far below zero.
ROUNDING = -0.01


@dataclass(frozen=True)
class CellTypes:
    names: pd.Index
    amounts: Sparse
    """Spots × types. A cell has 1 of its own type, and a spot of unknown type has nothing."""

    def among(self, names: pd.Index) -> CellTypes:
        """With these columns. Names that differ only in letter case are one type."""
        columns = names.str.casefold().get_indexer(self.names.str.casefold())
        return CellTypes(names, (self.amounts @ members_of(columns, len(names)).T).tocsr())


def read_cell_types(
    source: Source, adata: AnnData, sample: str | None = None, *, is_ambiguous: bool = False
) -> CellTypes:
    """From a column of `obs`, a table of `obsm`, a file, or a Series or table by barcode.

    If barcodes alone do not tell this sample from others, a table needs a column of samples.
    """
    if isinstance(source, str) and source in adata.obsm:
        if not isinstance(table := adata.obsm[source], pd.DataFrame):
            raise InputError(
                f"obsm[{source!r}] names no types. Make it a DataFrame, a column each."
            )
        return _of_table(table, f"obsm[{source!r}]")
    if isinstance(source, str) and (column := find_column(adata.obs, [source])) is not None:
        return _of_labels(column, f"obs[{source!r}]")
    if isinstance(source, pd.Series | pd.DataFrame):
        table = pd.DataFrame(source)
        _check_sample(table, sample, "The table of cell types", is_ambiguous)
        return _of_table(_by_barcode(table, adata.obs_names, sample), "The table of cell types")
    if not (path := Path(source)).is_file():
        raise InputError(
            f"{str(source)!r} is neither a file of cell types nor a column of obs, which has "
            f"{examples(adata.obs, 12) or 'none'}."
        )
    if is_ambiguous:
        _check_sample(read_table(path, only=keys.SAMPLE_COLUMNS), sample, path, is_ambiguous)
    return _of_table(read_by_barcode(path, adata.obs_names, sample=sample), path)


def _check_sample(table: pd.DataFrame, sample: str | None, origin: object, needed: bool) -> None:
    owners = find_column(table, keys.SAMPLE_COLUMNS)
    if needed and (owners is None or not (owners.astype(str) == sample).any()):
        raise InputError(
            f"{origin} has no rows for the sample {sample!r}, and the samples share barcodes. "
            "Give it a column called sample, or give one table for each sample."
        )


def _by_barcode(table: pd.DataFrame, barcodes: pd.Index, sample: str | None) -> pd.DataFrame:
    owners = find_column(table, keys.SAMPLE_COLUMNS)
    if owners is not None and (is_own := owners.astype(str) == sample).any():
        table = table[is_own.to_numpy()]
    if (column := find_column(table, BARCODE_COLUMNS)) is not None:
        table = table.set_index(column.name)
    rows = match_barcodes(barcodes, table.index, "the table of cell types")
    return table.reset_index(drop=True).reindex(rows)


def _of_table(table: pd.DataFrame, origin: object) -> CellTypes:
    if table.shape[1] > 1:
        table = table.loc[:, [plain(name) not in NOT_TYPES for name in table]]
    if table.shape[1] == 1:
        return _of_labels(table.iloc[:, 0], origin)
    if (column := find_column(table, TYPE_COLUMNS + OTHER_TYPE_COLUMNS)) is not None:
        return _of_labels(column, origin)
    if table.empty or any(
        as_numbers(own, origin).isna().all() and own.notna().any() for _, own in table.items()
    ):
        raise InputError(
            f"{origin} has the columns {examples(table, 6) or 'of no cell types'}. Expected one "
            "called cell_type, or a column of proportions for each type."
        )
    amounts = np.nan_to_num(
        np.column_stack([numbers(own, origin) for _, own in table.items()]), posinf=-1
    )
    if amounts.min() < ROUNDING or amounts.max() <= 0:
        raise InputError(f"{origin} should hold proportions, which are finite and not negative.")
    return CellTypes(table.columns.astype(str), sparse.csr_array(amounts.clip(0)))


def _of_labels(column: pd.Series, origin: object) -> CellTypes:
    labels = column.astype("category").cat.remove_unused_categories()
    if (names := labels.cat.categories).dtype.kind == "f":
        if (names != np.rint(names)).any():
            raise InputError(f"{origin} holds amounts of one type. Give a column for each type.")
        names = names.astype(int)
    if names.empty:
        raise InputError(f"{origin} gives no spot of this section a cell type.")
    amounts = members_of(labels.cat.codes.to_numpy(), len(names)).T.tocsr()
    return CellTypes(names.astype(str).str.strip(), amounts)
