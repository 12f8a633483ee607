"""Gene counts: filtered, normalised for depth, logged, selected and scaled."""

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Arrays, Bools, Floats, Matrix, Sparse
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.scaling import fit_column_scales, scale_columns, scale_rows
from tissuedomains.modalities.variable_genes import standardised_variance
from tissuedomains.spatial.autocorrelation import autocorrelation
from tissuedomains.spatial.graph import neighbour_graph

SPIKE_INS_AND_MITOCHONDRIAL = ("ERCC-", "MT-")


def merits(counts: Sparse, names: pd.Index, coordinates: Floats, settings: Settings) -> Floats:
    """How much each gene deserves a place, by one section. They add up across sections."""
    counted, merit = _counted(counts, names, settings), np.zeros(len(names))
    if settings.gene_selection == "variable":
        merit[counted] = standardised_variance(counts[:, np.flatnonzero(counted)])
    else:
        depths = counts @ counted.astype(np.float32)
        logged = _logged(counts, depths, np.median(depths), settings)
        moran = autocorrelation(neighbour_graph(coordinates, settings.n_neighbours), logged)
        # Squares keep a gene that is strong in only one section of many.
        merit[:] = moran * np.abs(moran)
    return merit


def fit(counts: Sparse, names: pd.Index, merit: Floats, settings: Settings) -> Arrays:
    counted = _counted(counts, names, settings)
    ranked = np.argsort(np.where(counted, -merit, np.inf), kind="stable")
    kept = counted & (np.argsort(ranked) < settings.n_genes)
    depths = counts @ counted.astype(np.float32)
    totals, depth = counts.sum(axis=0, dtype=float) * counted, np.median(depths[depths > 0])
    scales = fit_column_scales(
        _logged(_columns(counts, kept), depths, depth, settings),
        power=settings.scaling,
        clip=settings.clip,
        above_mean=settings.clip_from == "mean",
    )
    # Each gene's part of the median depth, so that a smaller panel gets its own.
    return {"depths": totals * depth / totals.sum(), "kept": kept, **scales}


def transform(counts: Sparse, fitted: Arrays, settings: Settings) -> Matrix:
    depths = counts @ (fitted["depths"] > 0).astype(np.float32)
    logged = _logged(_columns(counts, fitted["kept"]), depths, fitted["depths"].sum(), settings)
    return scale_columns(logged, fitted)


def for_panel(fitted: Arrays, known: Bools) -> Arrays:
    """The fit for a section that measures only the `known` genes."""
    return {
        name: values[known if name in ("depths", "kept") else known[fitted["kept"]]]
        for name, values in fitted.items()
    }


def _counted(counts: Sparse, names: pd.Index, settings: Settings) -> Bools:
    counted = counts.count_nonzero(axis=0) >= settings.min_spots
    counted &= ~names.str.upper().str.startswith(SPIKE_INS_AND_MITOCHONDRIAL)
    if not counted.any():
        raise InputError(
            f"No gene is seen in {settings.min_spots} spots, apart from mitochondrial genes and "
            "spike-ins. Check that this is the full count matrix, or lower min_spots."
        )
    return counted


def _columns(counts: Sparse, kept: Bools) -> Sparse:
    return counts if kept.all() else counts[:, np.flatnonzero(kept)]


def _logged(counts: Sparse, depths: Floats, target: float, settings: Settings) -> Sparse:
    logged = scale_rows(counts, target / settings.pseudocount / np.where(depths, depths, np.inf))
    np.log1p(logged.data, out=logged.data)
    return logged
