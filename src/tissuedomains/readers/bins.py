"""Summing counts into squares."""

from collections.abc import Iterable
from copy import deepcopy

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints, Sparse
from tissuedomains.core.errors import InputError
from tissuedomains.core.memory import check_memory
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import microns_per_unit
from tissuedomains.spatial.units import resolution

SEGMENTED = "cells"
# Spots that are already this share of a bin apart are left as they are.
COARSE_ENOUGH = 0.7
ROW = 2**31


def bin_size_of(choice: float | str | None) -> float | str | None:
    """Microns, `SEGMENTED`, or None for the platform's usual choice."""
    if choice is None or (text := str(choice).strip().lower()) == SEGMENTED:
        return choice and SEGMENTED
    size = pd.to_numeric(text.replace(",", "."), errors="coerce")
    if not 0.5 <= size <= 10_000:
        raise InputError(f"--bin-size takes microns from 0.5 to 10,000, or cells, not {choice!r}.")
    return float(size)


def square_of(x: Floats | Ints, y: Floats | Ints, side: float) -> Ints:
    return (y // side).astype(np.int64) * ROW + (x // side).astype(np.int64)


def sum_molecules(parts: Iterable[tuple[Ints, Ints, Floats]]) -> tuple[Ints, Sparse]:
    """From runs of squares, features and counts: the squares in use, and their counts."""
    summed, n_values = [], 0
    for squares, features, counts in parts:
        codes, used = pd.factorize(squares)
        part = sparse.coo_array((counts.astype(np.float32), (codes, features))).tocsr().tocoo()
        summed.append((used[part.row], part.col.astype(np.int32), part.data))
        check_memory("Binning these molecules", 40 * (n_values := n_values + part.nnz))
    if not n_values:
        raise InputError("The input lists no molecules. Check that it was copied in full.")
    squares, features, counts = map(np.concatenate, zip(*summed, strict=True))
    del summed
    codes, used = pd.factorize(squares, sort=True)
    return used, sparse.csr_matrix((counts, (codes.astype(np.int32), features)))


def of_squares(squares: Ints, counts: Sparse, side: float, var: pd.DataFrame) -> AnnData:
    rows = (squares + ROW // 2) // ROW
    columns = squares - rows * ROW
    names = "bin_" + pd.Index(columns).astype(str) + "_" + pd.Index(rows).astype(str)
    counts.resize(len(squares), len(var))
    centres = (np.column_stack([columns, rows]) + 0.5) * side
    return AnnData(counts, pd.DataFrame(index=names), var, obsm={keys.SPATIAL: centres})


def binned(adata: AnnData, microns: float, unit: float | None) -> AnnData:
    """`unit` is the microns in a unit of the coordinates, if the user gave it."""
    places = spots.coordinates(adata)[:, :2].astype(float)
    placed = np.flatnonzero(np.isfinite(places).all(axis=1))
    if not (unit := unit or microns_per_unit(adata, places[placed])):
        raise InputError(
            "--bin-size needs the coordinates' scale. Give --coordinate-unit micron, or "
            "--microns-per-pixel."
        )
    if (resolution(places[placed], unit).microns or 0) >= COARSE_ENOUGH * microns:
        return adata
    side = microns / unit
    codes, squares = pd.factorize(square_of(places[placed, 0], places[placed, 1], side), sort=True)
    shape = (len(squares), adata.n_obs)
    members = sparse.csr_matrix((np.ones(len(codes), np.float32), (codes, placed)), shape)
    counts = None if adata.X is None else sparse.csr_matrix(adata.X)
    is_stain = np.asarray(adata.var.get(keys.IS_INTENSITY, np.zeros(adata.n_vars)), bool)
    if counts is None or (counts.data[~is_stain[counts.indices]] % 1).any():
        raise InputError("--bin-size sums raw counts, and X holds other values. Put counts there.")
    result = of_squares(squares, members @ counts, side, adata.var)
    kept = (keys.SPATIAL, keys.SIMULATED, keys.IN_MICRONS, keys.XENIUM_PIXEL)
    result.uns.update({name: deepcopy(adata.uns[name]) for name in kept if name in adata.uns})
    if factors := spots.slide_record(result).get(keys.SCALE_FACTORS):
        factors.update({keys.SPOT_DIAMETER: side, keys.MICRONS_PER_PIXEL: unit})
    return result
