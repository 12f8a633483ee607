"""Tables for people and spreadsheets."""

from contextlib import nullcontext
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from pyarrow import compute

from tissuedomains.api.novelty import NOVEL
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.readers import spots

DIGITS = "%.5g"
# A spreadsheet runs a cell that starts so, unless it is a plain number.
FORMULA, NUMBER = r"^[=+\-@\t\r]", r"^[-+]?[\d.]+(x[-\d.]+)?$"
ROWS_AT_A_TIME = 100_000


def as_text(names: pd.Index) -> list[str]:
    """A would-be formula gets a leading quote."""
    return _as_text(pa.array(names.astype(str), pa.string())).to_pylist()


def _as_text(cells: pa.Array) -> pa.Array:
    if not compute.any(starts := compute.match_substring_regex(cells, FORMULA)).as_py():
        return cells
    is_formula = compute.and_not(starts, compute.match_substring_regex(cells, NUMBER))
    return compute.if_else(is_formula, compute.binary_join_element_wise("'", cells, ""), cells)


def write_csv(table: pd.DataFrame, path: Path | TextIO, float_format: str | None = None) -> None:
    """Write a table in which users' text stays text. Arrow is ten times as fast as pandas here."""

    def lines(span: slice) -> str:
        columns = [_cells(table.iloc[span, i], float_format) for i in range(table.shape[1])]
        return "\n".join(compute.binary_join_element_wise(*columns, ",").to_pylist()) + "\n"

    opened = (
        path.open("w", encoding="utf-8", newline="")
        if isinstance(path, Path)
        else nullcontext(path)
    )
    with opened as file:
        file.write(",".join(_cells(table.columns.to_series().astype(str), None).to_pylist()) + "\n")
        file.writelines(thread_map(lines, spans(len(table), ROWS_AT_A_TIME)))


def _cells(column: pd.Series, float_format: str | None) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = _cells(pd.Series([*column.cat.categories.astype(str), ""]), None)
        return names.take(column.cat.codes.to_numpy(int) % len(names))
    if column.dtype.kind == "f" and float_format:
        cells = pa.array(
            [float_format % value for value in column.tolist()], mask=column.isna().to_numpy()
        )
    elif column.dtype.kind in "iuf":
        cells = pa.array(column.to_numpy(), from_pandas=True).cast(pa.string())
    else:
        cells = _as_text(
            pa.array(column.astype(str).to_numpy(object), pa.string(), column.isna().to_numpy())
        )
        if compute.any(special := compute.match_substring_regex(cells, '[",\r\n]')).as_py():
            doubled = compute.replace_substring(cells, '"', '""')
            cells = compute.if_else(
                special, compute.binary_join_element_wise('"', doubled, '"', ""), cells
            )
    return cells.cast(pa.string()).fill_null("")


def label_table(adata: AnnData, sample: str, key: ResultKeys) -> pd.DataFrame:
    places = spots.coordinates(adata)
    columns = {
        "barcode": adata.obs_names,
        "sample": pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [sample]),
        "x": places[:, 0],
        "y": places[:, 1],
        key.label: adata.obs[key.label].array,
        "confidence": adata.obs[key.confidence].to_numpy(float).round(4),
    }
    if adata.uns[key.label].get("predicted"):
        reasons = adata.obs.get(key.left_out, pd.Series(index=adata.obs_names))
        columns["novel"] = (reasons == NOVEL).to_numpy(int)
    return pd.DataFrame(columns)
