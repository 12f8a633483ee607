"""The one rule for telling that two names mean the same gene, protein or peak."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata.utils import make_index_unique

from tissuedomains.core import keys
from tissuedomains.core.arrays import Ints
from tissuedomains.readers.tables import find_column

SYMBOL_COLUMNS = (
    "gene_symbols",
    "gene_symbol",
    "gene_name",
    "gene_names",
    "symbol",
    "feature_name",
)
ID_COLUMNS = (keys.GENE_IDS, "gene_id", "ensembl_id", "ensembl", "feature_id")


def matchable(names: Iterable[object]) -> pd.Index:
    """Names without what programs change in them. Equal ones mean the same feature.

    That is letter case, an Ensembl ID's version, the X that R puts before a digit, and the kind of
    punctuation: R writes HLA-DRA as HLA.DRA, and Seurat writes `_` as `-`.
    """
    return (
        _as_text(names)
        .str.strip()
        .str.upper()
        .str.replace(r"^(ENS[A-Z]*\d{11})\.\d+$", r"\1", regex=True)
        .str.replace(r"^X(\d)", r"\1", regex=True)
        .str.replace(r"[-\s._:#/(),']+", "-", regex=True)
    )


def match_features(wanted: Iterable[object], offered: Iterable[object]) -> Ints:
    """Pair two panels one to one: each wanted feature's position in `offered`, or -1.

    The same spelling pairs first, since a fly's `dl` and `Dl` are different genes.
    """
    return _paired(_as_text(wanted), _as_text(offered))


def _paired(wanted: pd.Index, offered: pd.Index) -> Ints:
    if wanted.equals(offered):
        return np.arange(len(wanted))
    positions = _numbered(offered).get_indexer(_numbered(wanted))
    free = np.setdiff1d(np.arange(len(offered)), positions)
    if len(free) and (unpaired := positions < 0).any():
        loose = _numbered(matchable(offered[free])).get_indexer(
            _numbered(matchable(wanted[unpaired]))
        )
        positions[unpaired] = np.concatenate([free, [-1]])[loose]
    return positions


def shared_features(panels: Sequence[pd.Index]) -> tuple[pd.Index, list[Ints]]:
    """The features of every panel, as the first orders and spells them, and their columns."""
    columns = np.array([match_features(panels[0], panel) for panel in panels])
    is_shared = (columns >= 0).all(axis=0)
    return panels[0][is_shared], list(columns[:, is_shared])


def find_features(wanted: Iterable[object], features: pd.Index | pd.DataFrame) -> Ints:
    """Look up a user's list, which may repeat names: each one's position, or -1.

    Given an AnnData's `var`, it finds symbols and Ensembl IDs alike.
    """
    listed = _as_text(wanted)
    namings = [features]
    if isinstance(features, pd.DataFrame):
        namings = [features.index, feature_names(features), find_column(features, ID_COLUMNS)]
    positions = np.full(len(listed), -1)
    for spelling in (_as_text, matchable):
        for naming in (one for one in namings if one is not None):
            if (missing := positions < 0).any():
                names = spelling(naming)
                first = np.flatnonzero(~names.duplicated())
                found = names[first].get_indexer(spelling(listed[missing]))
                positions[missing] = np.concatenate([first, [-1]])[found]
    return positions


def feature_names(var: pd.DataFrame) -> pd.Index:
    """Symbols where `var` has them, since that is what people read and type."""
    names, symbols = _as_text(var.index), find_column(var, SYMBOL_COLUMNS)
    if symbols is None:
        return names
    is_blank = symbols.isna().to_numpy() | (_as_text(symbols) == "")
    return _as_text(symbols).where(~is_blank, names)


def _as_text(names: Iterable[object]) -> pd.Index:
    listed = names if isinstance(names, pd.Index | pd.Series | np.ndarray) else list(names)
    return pd.Index(listed).astype("str").fillna("").rename(None)


def _numbered(names: pd.Index) -> pd.Index:
    return names if names.is_unique else make_index_unique(names.astype(object))
