"""What domains are: their markers, their summed counts, and their shapes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.geometry import Territory, territory
from tissuedomains.analysis.markers import MAX_GROUPS, RankSums, marker_table, rank_sums
from tissuedomains.analysis.totals import group_sums
from tissuedomains.api.labelled import labels_of, with_counts
from tissuedomains.api.pooling import NO_COUNTS, Pool, pools, shared_assays
from tissuedomains.api.results import stored_samples
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import Settings
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import unit_in_microns

MIXED_UNITS = "Only some sections have a known scale. Give the others --coordinate-unit or --pitch."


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
        ranks = rank_sums(pool.expression, codes, len(names))
        counts = group_sums(pool.counts, codes, len(names))
        tallies[pool.assay] = Tally(names, pool.genes, ranks, counts)
    return tallies


def _tally_each(adata: Sections, key: str) -> dict[str, Tallies]:
    return {name: tally(pools(one, key)) for name, one in with_counts(adata, key)}


def _required(sections: Sequence[Tallies]) -> dict[str, tuple[pd.Index, list[Ints]]]:
    if shared := shared_assays(sections):
        return shared
    raise InputError(NO_COUNTS)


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
class Ground:
    """One section's labels as areas, in the plane of x and y."""

    names: pd.Index
    placed: Bools
    """The spots that have coordinates. `places` and `codes` are theirs."""
    places: Floats
    codes: Ints
    territory: Territory
    microns: float | None
    """In a unit of the coordinates."""

    @property
    def scale(self) -> float:
        return self.microns or 1.0

    @property
    def unit(self) -> str:
        return "µm" if self.microns else "coordinate units"

    def for_all_spots(self, values: Floats | Ints) -> Floats:
        full = np.full(len(self.placed), np.nan)
        full[self.placed] = values
        return full


def ground_of(adata: AnnData, key: str) -> Ground:
    """Of one section."""
    labels, places = labels_of(adata, key), spots.coordinates(adata)[:, :2].astype(float)
    placed = np.isfinite(places).all(axis=1)
    places, codes = places[placed], labels.cat.codes.to_numpy(int)[placed]
    if not (codes >= 0).any():
        raise InputError(f"No spot has both coordinates and a label in obs[{key!r}].")
    areas = territory(places, codes)
    return Ground(labels.cat.categories, placed, places, codes, areas, _scale(adata, key))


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
    ground: Ground

    @property
    def territory(self) -> Territory:
        return self.ground.territory


def measure_domains(adata: Sections, key: str = "domain") -> Shapes:
    """Areas, shared borders and each spot's distance to its border, in the plane of x and y."""
    section, *others = as_list(adata)
    if others or stored_samples(section, key):
        raise InputError("These are several sections. Measure one at a time.")
    ground, labels = ground_of(section, key), section.obs[key].astype("category")
    names, raster, scale = labels.cat.categories, ground.territory, ground.scale
    sizes = {"spots": labels.value_counts(sort=False), "area": raster.areas(len(names)) * scale**2}
    lengths = np.triu(raster.borders(len(names))) * scale
    first, second = np.nonzero(lengths)
    borders = {"first": names[first], "second": names[second], "length": lengths[first, second]}
    distances = ground.for_all_spots(raster.nearest_border(ground.places)[0] * scale)
    return Shapes(
        ground.unit,
        pd.DataFrame(sizes).rename_axis(key),
        pd.DataFrame(borders),
        pd.Series(distances, section.obs_names).where(labels.notna().to_numpy()),
        ground,
    )


def known_scale(adata: AnnData, key: str) -> float | None:
    """Microns in a unit of the coordinates, from the result under `key` or from the platform."""
    return None if stored_samples(adata, key) else _scale(adata, key)


def _scale(adata: AnnData, key: str) -> float | None:
    record, places = adata.uns.get(key), spots.coordinates(adata)
    if isinstance(record, dict) and "microns_per_unit" in record:
        return float(record["microns_per_unit"])
    # The record of an AnnData with several sections has no scale, but has what the user stated.
    stated = record.get("settings", {}) if isinstance(record, dict) else {}
    settings = Settings(
        **{name: stated[name] for name in ("coordinate_unit", "pitch") if name in stated}
    )
    return unit_in_microns(adata, places[np.isfinite(places).all(axis=1)], settings)
