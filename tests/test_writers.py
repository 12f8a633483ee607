"""CSV and AnnData files, read back by other programs."""

import csv
import io

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tissuedomains.outputs import tables
from tissuedomains.outputs.hdf5 import write_h5ad
from tissuedomains.outputs.tables import DIGITS, write_csv


def rows_of(table, *arguments):
    write_csv(table, text := io.StringIO(newline=""), *arguments)
    return list(csv.reader(io.StringIO(text.getvalue(), newline="")))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(), min_size=1, max_size=30))
def test_numbers_keep_five_digits_and_their_whole_part(values):
    rows = rows_of(pd.DataFrame({"name": "a", "value": values}), DIGITS)
    for value, (_, cell) in zip(values, rows[1:], strict=True):
        if np.isnan(value):
            assert cell == ""
        elif abs(value) >= 1e4:
            assert float(cell) == np.rint(value)
        else:
            assert float(cell) == pytest.approx(value, rel=5.01e-5, abs=1e-320)
            assert len(cell.split("e")[0].replace(".", "").strip("-0")) <= 5


def test_every_kind_of_column_reads_back_across_blocks(monkeypatch, tmp_path):
    monkeypatch.setattr(tables, "ROWS_AT_A_TIME", 3)
    half = pd.DataFrame(
        {
            "text": ['a,"b"', "two\nlines", None, "µ皮"],
            "kind": pd.Categorical([3, None, 1, 3]),
            "count": pd.array([1, None, 2**53 + 1, 4], "Int64"),
            "flag": [True, False, True, True],
            "x": np.float32([0.1, np.nan, 1e6, -2.5]),
        }
    )
    write_csv(pd.concat([half, half]), tmp_path / "a.csv")
    expected = [
        ['a,"b"', "3", "1", "True", "0.1"],
        ["two\nlines", "", "", "False", ""],
        ["", "1", str(2**53 + 1), "True", "1000000"],
        ["µ皮", "3", "4", "True", "-2.5"],
    ]
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [list(half), *expected, *expected]
    assert rows_of(half[:0]) == [list(half)]
    assert [row[-1] for row in rows_of(half, "%.2f")[1:3]] == ["0.10", ""]


def test_anndata_is_written_in_encodings_that_older_readers_know(tmp_path):
    obs = pd.DataFrame({"note": ["a", None], "full": ["b", "c"]}, ["x", "y"], dtype="string")
    adata = anndata.AnnData(obs=obs.assign(kind=pd.Categorical(["p", "q"])))
    adata.uns = {"table": pd.DataFrame({"gene": ["g", None]}), "nothing": None}
    write_h5ad(adata, tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad") as file:
        kinds = set()
        file.visititems(lambda _, one: kinds.add(one.attrs["encoding-type"]))
    assert kinds == {"array", "categorical", "dataframe", "dict", "string-array"}
    again = anndata.read_h5ad(tmp_path / "a.h5ad")
    assert again.obs.astype(object).fillna("").to_dict("index") == {
        "x": {"note": "a", "full": "b", "kind": "p"},
        "y": {"note": "", "full": "c", "kind": "q"},
    }
    assert adata.obs["note"].dtype == "string"
