"""One specimen of an input that holds several."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from anndata import AnnData

from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers import spots
from tissuedomains.readers.barcodes import match_barcodes
from tissuedomains.readers.labels import read_list
from tissuedomains.readers.outlines import labels_from_outlines
from tissuedomains.readers.samples import rows_by_sample, subset

EACH_PIECE = "each"


@dataclass(frozen=True)
class Selection:
    """A spot must meet all that are given."""

    sample: str | None = None
    """A value of the input's own sample column."""
    outline: Path | None = None
    barcodes: Path | None = None
    piece: str | None = None


def select(
    adata: AnnData,
    selection: Selection,
    name: str,
    sample_key: str | None,
    to_scan: Floats | None = None,
) -> AnnData:
    if selection.sample is not None:
        adata = subset(adata, rows_by_sample(adata, sample_key)[selection.sample])
    kept = np.ones(adata.n_obs, bool)
    if selection.outline:
        kept &= _inside(adata, selection.outline, name, to_scan)
    if path := selection.barcodes:
        kept &= match_barcodes(adata.obs_names, read_list(path).unique(), path) >= 0
    if selection.piece:
        pieces = piece_numbers(adata)
        if int(selection.piece) > pieces.max():
            raise InputError(
                f"There is no piece {selection.piece}: the tissue falls into {pieces.max()}. If "
                "pieces touch, divide them with an outline."
            )
        kept &= pieces == int(selection.piece)
    return adata if kept.all() else subset(adata, np.flatnonzero(kept))


def piece_numbers(adata: AnnData) -> Ints:
    """From 1, and 0 for a spot without coordinates."""
    from tissuedomains.spatial.pieces import find_pieces

    places, pieces = spots.coordinates(adata).astype(float), np.zeros(adata.n_obs, int)
    placed = np.isfinite(places).all(axis=1)
    pieces[placed] = find_pieces(places[placed]) + 1
    return pieces


def _inside(adata: AnnData, path: Path, name: str, to_scan: Floats | None) -> Bools:
    classes = labels_from_outlines(path, spots.coordinates(adata), to_scan)
    own = classes.str.casefold() == name.casefold()
    if not own.any() and classes.nunique() > 1:
        raise InputError(
            f"{path} outlines {examples(classes.dropna().unique(), 8)}, and none is called "
            f"{name!r}. Name each outline after its sample, or give each sample its own file."
        )
    return (own if own.any() else classes.notna()).to_numpy()
