"""Cell types: a label for each cell, or the deconvolved amounts of each type in each spot."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis.totals import members_of
from tissuedomains.core.arrays import Sparse
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.barcodes import match_barcodes, read_by_barcode
from tissuedomains.readers.columns import SAMPLE_COLUMNS, SECTION, coordinate_columns, words
from tissuedomains.readers.numerals import as_numbers, numbers
from tissuedomains.readers.tables import BARCODE_COLUMNS, find_column

type Source = str | os.PathLike[str] | pd.Series | pd.DataFrame | CellTypes

TYPE_COLUMNS = ("cell_type", "celltype", "cell_types", "cell-type", "type", "first_type")
OTHER_TYPE_COLUMNS = ("predicted_id", "annotation", "label", "labels", "group", "cluster")
NOT_TYPES = re.compile(
    r"|[xyz]|total|sum|(prediction_score_)?max|in_tissue|array_(row|col)|n_(count|feature).*"
)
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
    if isinstance(source, CellTypes):
        return source
    if isinstance(source, str) and source in adata.obsm:
        if not isinstance(table := adata.obsm[source], pd.DataFrame):
            raise InputError(
                f"obsm[{source!r}] names no types. Make it a DataFrame, a column each."
            )
        return _of_table(table, f"obsm[{source!r}]")
    if isinstance(source, str) and (column := find_column(adata.obs, [source])) is not None:
        return _of_labels(column, f"obs[{source!r}]")
    if isinstance(source, pd.Series | pd.DataFrame):
        table = _by_barcode(pd.DataFrame(source), adata.obs_names, sample, is_ambiguous)
        return _of_table(table, "The table of cell types")
    if not (path := Path(source)).is_file():
        raise InputError(
            f"{str(source)!r} is neither a file of cell types nor a column of obs, which has "
            f"{examples(adata.obs, 12) or 'none'}."
        )
    table = read_by_barcode(path, adata.obs_names, text=False, sample=sample)
    if is_ambiguous and _is_for_any_sample(path, table):
        raise _no_rows(path, sample)
    return _of_table(table, path)


def _is_for_any_sample(path: Path, table: pd.DataFrame) -> bool:
    """Whether the file gives these same rows without being told the sample."""
    try:
        return table.equals(read_by_barcode(path, table.index, text=False))
    except InputError:
        return False


def _no_rows(origin: object, sample: str | None) -> InputError:
    return InputError(
        f"{origin} has no rows for the sample {sample!r}, and the samples share barcodes. "
        "Give it a column called sample."
    )


def _by_barcode(
    table: pd.DataFrame, barcodes: pd.Index, sample: str | None, is_ambiguous: bool
) -> pd.DataFrame:
    owners = find_column(table, SAMPLE_COLUMNS)
    if owners is not None and (is_own := owners.astype(str) == sample).any():
        table = table[is_own.to_numpy()]
    elif is_ambiguous:
        raise _no_rows("The table of cell types", sample)
    if (column := find_column(table, BARCODE_COLUMNS)) is not None:
        table = table.set_index(column.name)
    rows = match_barcodes(barcodes, table.index, "the table of cell types")
    return table.reset_index(drop=True).reindex(rows)


def _of_table(table: pd.DataFrame, origin: object) -> CellTypes:
    if table.shape[1] > 1:
        is_type = np.array(
            [not (NOT_TYPES.fullmatch(n) or SECTION.fullmatch(n)) for n in map(words, table)]
        )
        is_type[list(coordinate_columns(table) or ())] = False
        table = table.loc[:, is_type]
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
