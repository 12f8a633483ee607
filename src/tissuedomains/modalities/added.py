"""Modalities that the user adds: a file, a table, an AnnData, or a field of the section."""

import re
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core.arrays import Matrix
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.modalities.assays import assay_by_feature_names, assay_named, measurements_in
from tissuedomains.modalities.counts import is_whole
from tissuedomains.modalities.modality import Measurement
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.barcodes import match_barcodes, read_by_barcode
from tissuedomains.readers.measured_columns import measured_columns, without_asides
from tissuedomains.readers.numerals import as_numbers, numeric_matrix
from tissuedomains.readers.section import ANNDATA_SUFFIXES, TENX_SUFFIXES
from tissuedomains.readers.tables import plain, suffix
from tissuedomains.readers.tenx import read_tenx

type Source = str | PathLike[str] | AnnData | pd.DataFrame | pd.Series | Matrix
MAX_CATEGORIES = 500
FEWEST_MOLECULES = 50
FIELD = re.compile(r"(obs|obsm):(.+)")


def added_measurement(name: str, source: Source, adata: AnnData, progress: Progress) -> Measurement:
    """Read `source`, and match it to the section's spots. `name` may state its assay."""
    if not re.fullmatch(r"\w[\w .+-]*", name) or name == "image":
        raise InputError(
            f"{name!r} cannot name a modality. Use letters, digits, '_' and '-', and not 'image'."
        )
    label = str(source) if isinstance(source, str | PathLike) else f"modality {name!r}"
    data = _load(source, adata, label)
    if not isinstance(data, AnnData):
        data = _from_table(data.dropna(how="all"), assay_named(name), label)
    assay = assay_named(name) or ("precomputed" if data.uns.get("categorical") else "auto")
    if assay == "auto" and not _are_molecules(data):
        assay = "precomputed"
    try:
        found = list(measurements_in(data, assay, progress).values())
    except InputError as error:
        raise InputError(f"{label}: {error}") from error
    if len(found) != 1:
        raise InputError(
            f"{label} should hold one assay with values other than zero, but holds {len(found)}. "
            "Check the file, or name the modality after the assay to take, such as 'protein'."
        )
    own = found[0]
    rows = match_barcodes(adata.obs_names, data.obs_names[own.present], label)
    return Measurement(own.assay, own.values[rows[rows >= 0]], own.names, rows >= 0)


def _load(source: Source, adata: AnnData, label: str) -> AnnData | pd.DataFrame:
    if isinstance(source, str) and (field := FIELD.fullmatch(source)):
        available = getattr(adata, field[1])
        if field[2] not in available:
            raise InputError(
                f"{field[1]} has no {field[2]!r}. It has {examples(available, 12) or 'nothing'}."
            )
        source = available[field[2]]
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        if suffix(path) in ANNDATA_SUFFIXES:
            return read_anndata(path)
        if path.is_dir() or suffix(path) in TENX_SUFFIXES:
            return read_tenx(path)
        return without_asides(read_by_barcode(path, adata.obs_names, text=False))
    if isinstance(source, AnnData | pd.DataFrame | pd.Series):
        return source.to_frame() if isinstance(source, pd.Series) else source
    values = source.toarray() if sparse.issparse(source) else np.asarray(source)
    if values.ndim not in (1, 2) or len(values) != adata.n_obs:
        raise InputError(f"{label} has the shape {values.shape}, but needs {adata.n_obs} rows.")
    return pd.DataFrame(values, adata.obs_names)


def _from_table(table: pd.DataFrame, assay: str | None, label: str) -> AnnData:
    """A table of molecules loses its metadata. In any other, every column counts."""
    table = table.rename(columns=str).set_axis(table.index.astype(str))
    if assay != "precomputed" and (assay or table.shape[1] > FEWEST_MOLECULES):
        _, values, features = measured_columns(table, label)
        data = AnnData(values, var=features)
        data.obs_names = table.index
        if data.n_vars and (assay or _are_molecules(data)):
            return data
    return _as_numbers(table, label)


def _as_numbers(table: pd.DataFrame, label: str) -> AnnData:
    """Numbers stay numbers, and each category becomes a column of zeros and ones."""
    is_category = np.array([_is_category(table, i, label) for i in range(table.shape[1])], bool)
    values = [numeric_matrix(table.loc[:, ~is_category], label)]
    names = [str(name) for name in table.columns[~is_category]]
    for name, column in table.loc[:, is_category].items():
        if column.nunique() > min(MAX_CATEGORIES, max(len(column) // 2, 2)):
            raise InputError(
                f"Column {name!r} of {label} has {column.nunique():,} different values, such as "
                f"{examples(column.dropna())}. Remove it, or give numbers or a few categories."
            )
        codes, categories = pd.factorize(column.astype(object), sort=False)
        order = np.argsort(categories.astype(str))
        values.append((codes[:, None] == order).astype(np.float32))
        names += [f"{name}: {category}" for category in categories[order]]
    data = AnnData(np.hstack(values), uns={"categorical": bool(is_category.any())})
    data.obs_names, data.var_names = table.index.astype(str), names
    return data


def _is_category(table: pd.DataFrame, position: int, label: str) -> bool:
    column = table.iloc[:, position]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if pd.api.types.is_numeric_dtype(column) and table.shape[1] > 1:
        return False
    parsed = as_numbers(column.dropna(), label)
    if parsed.isna().mean() > 0.5:
        return True
    # Cluster numbers are names, not amounts.
    is_named_so = re.search("type|cluster|class|label|leiden|louvain", plain(column.name))
    return table.shape[1] == 1 and bool(is_named_so) and is_whole(parsed.to_numpy())


def _are_molecules(data: AnnData) -> bool:
    """Whether a modality of unstated assay is measured counts or intensities."""
    if "feature_types" in data.var or assay_by_feature_names(data.var_names.astype(str)):
        return True
    values = data.X.data if sparse.issparse(data.X) else np.asarray(data.X)
    return data.n_vars > FEWEST_MOLECULES and is_whole(values) and not (values < 0).any()
