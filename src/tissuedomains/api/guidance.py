"""What guiding needs from the counts, and how it fares when its result is renamed or recut."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis.signatures import spot_scores
from tissuedomains.api.labelled import loaded
from tissuedomains.api.pooling import Pool, pools
from tissuedomains.api.results import drop_columns
from tissuedomains.clustering.stand_ins import components_of
from tissuedomains.cohort.sections import Sections
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.progress import Progress
from tissuedomains.readers.features import find_features
from tissuedomains.readers.gene_sets import membership


def _each_with_counts(adata: Sections, key: str) -> Iterator[tuple[AnnData, list[Pool]]]:
    for one in loaded(adata, key):
        yield one, pools(one, key) if one.obs[key].notna().any() else []


def estimated_components(adata: Sections, key: ResultKeys, owners: Sequence[str]) -> Floats:
    """For every row. A column keeps its smoothed values if no counts lie behind it."""
    parts = []
    for one, found in _each_with_counts(adata, key.label):
        parts.append(values := np.nan_to_num(one.obsm[key.embedding]))
        for pool in found:
            cells = np.ix_(pool.rows[0], np.asarray(owners) == pool.assay)
            values[cells] = components_of(pool.expression, values[cells])
    return np.vstack(parts)


def marker_scores(
    adata: Sections, key: str, sets: Mapping[str, list[str]], progress: Progress
) -> tuple[pd.DataFrame, list[str]]:
    """Rows × the names that have a measured gene, and the genes that no section has."""
    genes = pd.Index([gene for own in sets.values() for gene in own]).unique()
    blocks, is_measured, example = [], np.zeros(len(genes), bool), pd.Index([])
    for one, found in _each_with_counts(adata, key):
        blocks.append(sparse.csr_array((one.n_obs, len(genes)), dtype=np.float32))
        for pool in found:
            # `var` also knows a gene by its other names.
            known = one.var if len(pool.genes) == one.n_vars else pool.genes
            columns, example = find_features(genes, known), pool.genes
            listed = np.flatnonzero(columns >= 0)
            own = pool.expression[:, columns[listed]].tocoo()
            places = (np.flatnonzero(pool.rows[0])[own.row], listed[own.col])
            blocks[-1] += sparse.csr_array((own.data, places), blocks[-1].shape)
            is_measured[listed] = True
    if not len(example):
        raise InputError("Marker genes need counts, and this result has none. Use marks instead.")
    members = membership(sets, genes[is_measured] if is_measured.any() else example, progress)
    scores = spot_scores(sparse.vstack(blocks, "csr")[:, is_measured], members.to_numpy())
    return pd.DataFrame(scores, columns=members.columns), genes[~is_measured].tolist()


def inherited_names(before: Ints, names: Sequence[str], after: Ints) -> list[str]:
    """Names for nested domains. Merged ones list theirs, and a split one's larger part keeps it."""
    count = after.max() + 1
    overlaps = np.bincount(before.astype(int) * count + after, minlength=len(names) * count)
    heirs = overlaps.reshape(len(names), count).argmax(axis=1)
    own = [
        " + ".join(name for name in np.array(names)[heirs == code] if not name.isdecimal())
        for code in range(count)
    ]
    numbers = map(str, range(1, count + 1))
    return [name or next(numbers) for name in own]


def follow_edit(before: pd.DataFrame, key: ResultKeys, target: AnnData, new: ResultKeys) -> None:
    """Keep the marks true to labels that were renamed or recut. `before` is a copy of `obs`."""
    if key.marks not in before:
        return
    labels = target.obs[new.label]
    target.obs[new.marks] = labels.where(before[key.marks].notna().to_numpy())
    if key.unnamed in before:
        target.obs[new.unnamed] = before[key.unnamed].array
    drop_columns(target, [new.unguided, new.suggested])
    pairs = pd.DataFrame({0: before[key.label].array, 1: labels.array}).dropna().drop_duplicates()
    if key.unguided in before and pairs[0].is_unique and pairs[1].is_unique:
        # The domains have only other names, so later marks can still start from the unguided fit.
        unguided, changes = before[key.unguided].array, dict(pairs.to_numpy())
        if (names := unguided.categories.map(lambda name: changes.get(name, name))).is_unique:
            target.obs[new.unguided] = unguided.rename_categories(names)
