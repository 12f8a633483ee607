"""Tables for people and spreadsheets."""

from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from pyarrow import compute

from tissuedomains.core.arrays import Floats
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.methods.novelty import NOVEL
from tissuedomains.readers import spots

DIGITS = "%.5g"
# A spreadsheet runs a cell that starts so, unless it is a plain number.
FORMULA, NUMBER = r"^[=+\-@\t\r]", r"^[-+]?[\d.]+(x[-\d.]+)?$"
ROWS_AT_A_TIME = 32_000
# The powers of ten that a float holds exactly.
POWERS = np.array([float(10**power) for power in range(23)])


def as_text(names: pd.Index) -> list[str]:
    """A would-be formula gets a leading quote."""
    return _as_text(pa.array(names.astype(str), pa.string())).to_pylist()


def _as_text(cells: pa.Array) -> pa.Array:
    if not compute.any(starts := compute.match_substring_regex(cells, FORMULA)).as_py():
        return cells
    is_formula = compute.and_not(starts, compute.match_substring_regex(cells, NUMBER))
    return compute.if_else(is_formula, compute.binary_join_element_wise("'", cells, ""), cells)


def write_csv(table: pd.DataFrame, path: Path | TextIO, float_format: str | None = None) -> None:
    """Write a table in which users' text stays text. No cell becomes a Python object."""

    def lines(span: slice) -> memoryview:
        return _lines([_cells(column.iloc[span], float_format) for _, column in table.items()])

    header = ",".join(_cells(table.columns.to_series().astype(str), None).to_pylist()) + "\n"
    blocks = chain(
        [memoryview(header.encode())], thread_map(lines, spans(len(table), ROWS_AT_A_TIME))
    )
    if isinstance(path, Path):
        with path.open("wb") as file:
            file.writelines(blocks)
    else:
        path.writelines(str(block, "utf-8") for block in blocks)


def _lines(columns: list[pa.Array]) -> memoryview:
    """The rows' bytes lie end to end in Arrow's buffer already."""
    last = compute.binary_join_element_wise(columns[-1], "\n", "")
    _, ends, text = (rows := compute.binary_join_element_wise(*columns[:-1], last, ",")).buffers()
    return memoryview(text)[: np.frombuffer(ends, np.int32)[len(rows)]]


def _cells(column: pd.Series, float_format: str | None) -> pa.Array:
    if isinstance(column.dtype, pd.CategoricalDtype):
        names = _cells(pd.Series([*column.cat.categories.astype(str), ""]), None)
        return names.take(column.cat.codes.to_numpy(int) % len(names))
    if column.dtype.kind == "f" and float_format == DIGITS:
        cells = pa.array(_rounded(column.to_numpy(float, na_value=np.nan)), from_pandas=True)
    elif column.dtype.kind == "f" and float_format:
        cells = pa.array(column.map(float_format.__mod__, "ignore").astype(str))
    elif column.dtype.kind in "iuf":
        cells = pa.array(column)
    else:
        cells = _quoted(_as_text(pa.array(column.astype(str)).cast(pa.string())))
    cells = cells.cast(pa.string()).fill_null("")
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _rounded(values: Floats) -> Floats:
    """To five digits, or to a whole number if that has more. Arrow prints no needless digit."""
    with np.errstate(all="ignore"):
        decimals = np.nan_to_num(4 - np.floor(np.log10(np.abs(values))), posinf=0).clip(min=0)
        scales = POWERS.take(decimals.astype(np.intp), mode="clip")
        rounded = np.rint(values * scales) / scales
    tiny = np.flatnonzero(decimals >= len(POWERS))
    rounded[tiny] = [float(DIGITS % value) for value in values[tiny]]
    return rounded


def _quoted(cells: pa.Array) -> pa.Array:
    if not compute.any(special := compute.match_substring_regex(cells, '[",\r\n]')).as_py():
        return cells
    doubled = compute.replace_substring(cells, '"', '""')
    return compute.if_else(special, compute.binary_join_element_wise('"', doubled, '"', ""), cells)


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
