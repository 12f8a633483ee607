"""What domains are: their markers, their summed counts, and their shapes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis.geometry import Territory, territory
from tissuedomains.analysis.markers import MAX_GROUPS, RankSums, marker_table, rank_sums
from tissuedomains.api.pooling import Pool, pools
from tissuedomains.api.results import stored_sample_key, stored_samples
from tissuedomains.cohort.sections import Part, Sections, as_list, parts_of
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.readers import features, spots
from tissuedomains.readers.bundled import microns_per_unit
from tissuedomains.readers.samples import subset


@dataclass(frozen=True)
class Tally:
    """One section's totals of one assay, by label. They stand in for its counts."""

    labels: pd.Index
    features: pd.Index
    ranks: RankSums
    counts: Floats


Tallies = dict[str, Tally]
"""By assay."""


def tally(found: Iterable[Pool]) -> Tallies:
    tallies = {}
    for pool in found:
        names, codes = pool.labels.cat.categories, pool.labels.cat.codes.to_numpy()
        if len(names) > MAX_GROUPS:
            raise InputError(
                f"Markers need at most {MAX_GROUPS} labels, and there are {len(names)}."
            )
        members = sparse.csr_array(
            (np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(names), len(codes))
        )
        ranks = rank_sums(pool.expression, codes, len(names))
        tallies[pool.assay] = Tally(names, pool.genes, ranks, (members @ pool.counts).toarray())
    return tallies


def labelled_parts(adata: Sections, key: str) -> list[Part]:
    if any(key not in one.obs for one in as_list(adata)):
        raise InputError(
            f"obs has no column {key!r}. Run td.find_domains or td.find_regions first."
        )
    return parts_of(adata, lambda one: stored_sample_key(one, key))


def _tally_each(adata: Sections, key: str) -> dict[str, Tallies]:
    owners = as_list(adata)
    return {
        part.name: tally(pools(subset(owners[part.owner], part.rows), key))
        for part in labelled_parts(adata, key)
    }


def shared_features(sections: Sequence[Tallies]) -> dict[str, tuple[pd.Index, list[Ints]]]:
    """For each assay that every section has: the features' names, and their columns in each."""
    shared = {
        assay: features.shared_features([one[assay].features for one in sections])
        for assay in sections[0]
        if all(assay in one for one in sections)
    }
    return {assay: found for assay, found in shared.items() if len(found[0])}


def _required(sections: Sequence[Tallies]) -> dict[str, tuple[pd.Index, list[Ints]]]:
    if shared := shared_features(sections):
        return shared
    raise InputError("This needs counts in every section, of features that they share.")


def find_markers(adata: Sections, key: str = "domain") -> pd.DataFrame:
    """Rank every gene and protein in each label of `obs[key]` against the other spots.

    There are no p-values: domains differ by construction in the counts that they came from, and
    neighbouring spots are not independent. `compare_conditions` tests with real replicates.

    Returns
    -------
    A row for each assay, domain and feature, the best first: Wilcoxon's `score`, the effect sizes
    `auc` and `log2_fold_change`, and the share of spots that detect it inside and outside. A
    feature that too few spots detect has no row.
    """
    return markers_of(list(_tally_each(adata, key).values()))


def markers_of(sections: Sequence[Tallies]) -> pd.DataFrame:
    tables = {}
    for assay, (shared, columns) in _required(sections).items():
        own = [one[assay] for one in sections]
        sizes = pd.concat([pd.Series(one.ranks.sizes, one.labels) for one in own])
        names = sizes.groupby(level=0, sort=False).sum().loc[lambda size: size > 0].index
        sums = (
            one.ranks.reindexed(one.labels.get_indexer(names), its)
            for one, its in zip(own, columns, strict=True)
        )
        tables[assay] = marker_table(sums, names, shared)
    return pd.concat(tables, names=["assay"]).reset_index("assay").reset_index(drop=True)


def top_markers(markers: pd.DataFrame, count: int) -> pd.DataFrame:
    return markers[(markers["rank"] <= count) & (markers["score"] > 0)]


def pseudobulk(
    adata: Sections, key: str = "domain", samples: Sequence[str] | None = None
) -> pd.DataFrame:
    """Features × (sample, domain): summed raw counts, for tests with samples as the replicates."""
    each = _tally_each(adata, key)
    return summed_counts(dict(zip(samples or each, each.values(), strict=True)), key)


def summed_counts(sections: dict[str, Tallies], key: str) -> pd.DataFrame:
    assay, (shared, columns) = next(iter(_required(list(sections.values())).items()))
    tables = {
        name: pd.DataFrame(own.counts.T[its], shared, own.labels).loc[:, own.ranks.sizes > 0]
        for (name, tallies), its in zip(sections.items(), columns, strict=True)
        for own in [tallies[assay]]
    }
    return pd.concat(tables, axis=1, names=["sample", key]).rename_axis("feature")


@dataclass(frozen=True)
class Shapes:
    """Lengths are in `unit`: microns where the scale is known, else the coordinates' own."""

    unit: str
    domains: pd.DataFrame
    """Each domain's spots and area."""
    borders: pd.DataFrame
    """Each pair of domains that touch, and the length of their border."""
    border_distance: pd.Series
    """From each spot to the edge of its domain."""
    territory: Territory


def measure_domains(adata: AnnData, key: str = "domain") -> Shapes:
    """Areas, shared borders and each spot's distance to its border, in the plane of x and y."""
    if key not in adata.obs:
        raise InputError(
            f"obs has no column {key!r}. Run td.find_domains or td.find_regions first."
        )
    if stored_samples(adata, key):
        raise InputError("This AnnData holds several sections. Measure one at a time.")
    labels, places = (
        adata.obs[key].astype("category"),
        spots.coordinates(adata)[:, :2].astype(float),
    )
    placed, names = np.isfinite(places).all(axis=1), labels.cat.categories
    ground = territory(places[placed], labels.cat.codes.to_numpy()[placed])
    microns = known_scale(adata, key)
    scale = microns or 1.0
    sizes = {"spots": labels.value_counts(sort=False), "area": ground.areas(len(names)) * scale**2}
    lengths = np.triu(ground.borders(len(names))) * scale
    first, second = np.nonzero(lengths)
    borders = pd.DataFrame(
        {"first": names[first], "second": names[second], "length": lengths[first, second]}
    )
    distances = pd.Series(np.nan, adata.obs_names)
    distances[placed] = ground.border_distances(places[placed]) * scale
    unit = "µm" if microns else "coordinate units"
    return Shapes(
        unit, pd.DataFrame(sizes).rename_axis(key), borders, distances.where(labels.notna()), ground
    )


def known_scale(adata: AnnData, key: str) -> float | None:
    """Microns in a unit of the coordinates, from the result under `key` or from the platform."""
    record, places = adata.uns.get(key), spots.coordinates(adata)
    if stored_samples(adata, key):
        return None
    if isinstance(record, dict) and "microns_per_unit" in record:
        return float(record["microns_per_unit"])
    return microns_per_unit(adata, places[np.isfinite(places).all(axis=1)])
