"""What domains are: their markers, their summed counts, and their shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.analysis.geometry import Territory, territory
from tissuedomains.analysis.markers import MAX_GROUPS, marker_table, rank_sums
from tissuedomains.core.errors import InputError
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import microns_per_unit
from tissuedomains.workflows.pooling import Pool, Sections, required_pools


def find_markers(adata: Sections, key: str = "domain") -> pd.DataFrame:
    """Test every gene and protein in each label of `obs[key]` against the other spots.

    The labels came from these same counts, and neighbouring spots are not independent, so the
    p-values are far too small. Use them to rank markers, and not to prove a difference.

    Returns
    -------
    A row for each assay, domain and feature, the best first: Wilcoxon's `score`, the effect sizes
    `auc` and `log2_fold_change`, the share of spots that detect it inside and outside, `p_value`,
    and `p_adjusted` by Benjamini and Hochberg within the domain.
    """
    return markers_of(required_pools(adata, key))


def markers_of(pools: Sequence[Pool]) -> pd.DataFrame:
    tables = {}
    for pool in pools:
        names = pool.labels.cat.categories
        if len(names) > MAX_GROUPS:
            raise InputError(
                f"Markers need at most {MAX_GROUPS} labels, and there are {len(names)}."
            )
        sums = rank_sums(pool.expression, pool.labels.cat.codes.to_numpy(), len(names))
        tables[pool.assay] = marker_table(sums, names, pool.genes)
    return pd.concat(tables, names=["assay"]).reset_index("assay").reset_index(drop=True)


def top_markers(markers: pd.DataFrame, count: int) -> pd.DataFrame:
    return markers[(markers["rank"] <= count) & (markers["score"] > 0)]


def pseudobulk(
    adata: Sections, key: str = "domain", samples: Sequence[str] | None = None
) -> pd.DataFrame:
    """Features × (sample, domain): summed raw counts, for tests with samples as the replicates."""
    pool = required_pools(adata, key)[0]
    names = np.array(samples or [str(number + 1) for number in range(len(pool.sections))])
    codes, pairs = pd.MultiIndex.from_arrays([pool.owners, pool.labels]).factorize(sort=True)
    members = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    columns = pd.MultiIndex.from_tuples(
        [(names[owner], label) for owner, label in pairs], names=["sample", key]
    )
    return pd.DataFrame((members @ pool.counts).toarray().T, pool.genes.rename("feature"), columns)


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
    if isinstance(record, dict) and "microns_per_unit" in record:
        return float(record["microns_per_unit"])
    return microns_per_unit(adata, places[np.isfinite(places).all(axis=1)])
