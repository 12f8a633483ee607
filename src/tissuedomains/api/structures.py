"""Each islet, follicle or nest as an object: its shape, its neighbours and its counts."""

from itertools import pairwise

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis import structures
from tissuedomains.analysis.geometry import territory
from tissuedomains.analysis.necks import lobes
from tissuedomains.analysis.totals import members_of
from tissuedomains.api.explain import Ground, Shapes, ground_of
from tissuedomains.api.labelled import by_owner, by_sample, with_counts
from tissuedomains.api.pooling import NO_COUNTS, required_pools
from tissuedomains.cohort.sections import Sections
from tissuedomains.core.arrays import Floats, Sparse
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.readers.features import shared_features


def find_structures(adata: Sections, key: str = "domain", *, split: bool = False) -> pd.DataFrame:
    """Find the connected pieces of each label of `obs[key]`, in the plane of x and y.

    With `split`, a piece is cut where it narrows, so that follicles that touch are told apart.

    Returns
    -------
    A row for each piece: `sample`, `structure`, `domain`, `spots`, `area`, `perimeter`, the
    `length` and `width` of the ellipse with its spread, `compactness` (1 for a disc), its centre
    `x` and `y`, whether it is `at_edge` of the section, the `neighbours` that it touches with the
    longest border first, and the `unit` of its lengths.

    Writes
    ------
    obs["domain_structure"]
        Each spot's structure. Each sample numbers its own from 1.
    """
    tables, numbers = [], {}
    for name, one in by_sample(adata, key).items():
        table, numbers[name] = measured(ground_of(one, key), name, split)
        tables.append(table)
    for owner, own in by_owner(adata, key, numbers):
        _store(owner, own, key)
    return pd.concat(tables, ignore_index=True)


def structures_of(adata: AnnData, shapes: Shapes, sample: str, key: str) -> pd.DataFrame:
    """The same for one section whose shapes have been measured."""
    table, numbers = measured(shapes.ground, sample)
    _store(adata, numbers, key)
    return table


def measured(ground: Ground, sample: str, split: bool = False) -> tuple[pd.DataFrame, Floats]:
    """The table, and each spot's structure or NaN."""
    areas, spots, parts = ground.territory, (ground.places, ground.codes), None
    if split:
        parts = lobes(areas, *spots)
        areas = territory(*spots, parts)
    found = structures.find_structures(areas, *spots, len(ground.names), parts)
    table = found.table.assign(
        neighbours=_neighbours(found.borders, ground.names), unit=ground.unit
    )
    table["domain"] = ground.names[table["domain"]]
    table[["perimeter", "length", "width"]] *= ground.scale
    table["area"] *= ground.scale**2
    table.insert(0, "structure", table.index + 1)
    table.insert(0, "sample", sample)
    return table, ground.for_all_spots(np.where(found.of_spots >= 0, found.of_spots + 1, np.nan))


def _neighbours(borders: Sparse, names: pd.Index) -> list[str]:
    pairs = borders.tocoo()
    listed = names[pairs.col[np.lexsort([-pairs.data, pairs.row])]].tolist()
    return ["; ".join(listed[start:end]) for start, end in pairwise(borders.indptr.tolist())]


def _store(adata: AnnData, numbers: Floats, key: str) -> None:
    codes = np.nan_to_num(numbers).astype(int) - 1
    categories = np.arange(codes.max() + 1) + 1
    adata.obs[ResultKeys(key).structure] = pd.Categorical.from_codes(codes, categories)


def structure_counts(adata: Sections, key: str = "domain", *, split: bool = False) -> AnnData:
    """Structures × features: summed raw counts, with the table of `find_structures` as `obs`."""
    tables, sums, panels = [], [], []
    for name, one in with_counts(adata, key):
        table, numbers = measured(ground_of(one, key), name, split)
        pool = required_pools(one, key)[0]
        codes = np.nan_to_num(numbers[pool.rows[0]]).astype(int) - 1
        tables.append(table)
        sums.append(members_of(codes, len(table)) @ pool.counts)
        panels.append(pool.genes)
    features, columns = shared_features(panels)
    if features.empty:
        raise InputError(NO_COUNTS)
    obs = pd.concat(tables, ignore_index=True)
    counts = sparse.vstack([one[:, own] for one, own in zip(sums, columns, strict=True)], "csr")
    obs.index = pd.Index(obs["sample"] + "|" + obs["structure"].astype(str))
    return AnnData(counts, obs, pd.DataFrame(index=features))
