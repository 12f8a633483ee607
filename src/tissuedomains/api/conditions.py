"""Each domain's share of each sample, and what differs between conditions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tissuedomains.analysis.conditions import (
    adjusted,
    compare_genes,
    compare_numbers,
    compare_shares,
    compare_sizes,
    shares_of,
)
from tissuedomains.api.explain import MIXED_UNITS, ground_of, pseudobulk
from tissuedomains.api.labelled import by_sample, unloaded
from tissuedomains.api.structures import measured
from tissuedomains.cohort.design import (
    USUAL_CONDITION,
    design_columns,
    design_table,
    replicate_design,
)
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.core.settings import Settings, resolve
from tissuedomains.readers import samples

# A replicate with fewer spots in a domain stays out of that domain's gene tests.
FEWEST_SPOTS = 10


@dataclass(frozen=True)
class ConditionTests:
    shares: pd.DataFrame
    """A row for each domain and condition."""
    genes: pd.DataFrame | None
    """A row for each domain, gene and condition."""


def domain_shares(adata: Sections, key: str = "domain") -> pd.DataFrame:
    """Samples × domains: the share of each sample's labelled spots."""
    return shares_of(spot_counts(_labels(adata, key)))


def _labels(adata: Sections, key: str) -> dict[str, pd.Series]:
    return {name: one.obs[key] for name, one in by_sample(adata, key).items()}


def spot_counts(labels: dict[str, pd.Series]) -> pd.DataFrame:
    rows = [own.astype("category").value_counts(sort=False).rename(str) for own in labels.values()]
    table = pd.DataFrame([dict(row) for row in rows], pd.Index(labels, name="sample"))
    return table.fillna(0).astype(int)


def compare_conditions(
    adata: Sections,
    condition: str | None = None,
    *,
    control: str | None = None,
    donor: str | None = None,
    covariates: Sequence[str] = (),
    genes: bool = True,
    key: str = "domain",
    progress: Progress | None = None,
) -> ConditionTests:
    """Test the domains' shares, and the genes within each domain, between conditions.

    Parameters
    ----------
    adata
        Sections that were fitted together, or predicted by one model.
    condition, donor, covariates
        Columns of `obs` with one value for each sample. `condition` and `donor` are found under
        those names by default. Sections of one donor and condition are summed into one replicate.
        If a donor has several conditions, the tests are paired.
    control
        The condition that the others are compared with. The first sample's by default.
    genes
        Whether to test genes, which needs the `conditions` extra.
    """
    roles = {"condition": condition, "control": control, "donor": donor, "covariates": covariates}
    table, settings = _design(adata, key, roles)
    sums = pseudobulk(adata, key) if genes else None
    spots = spot_counts(_labels(adata, key))
    return run_tests(spots, sums, table, settings, progress or WarningProgress())


def compare_structures(
    adata: Sections,
    condition: str | None = None,
    *,
    control: str | None = None,
    donor: str | None = None,
    covariates: Sequence[str] = (),
    min_spots: int = 1,
    split: bool = False,
    key: str = "domain",
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Test the number and the size of each domain's structures between conditions.

    Takes the arguments of `compare_conditions`, and `split` as in `find_structures`. Structures
    with fewer than `min_spots` are ignored.

    Returns
    -------
    A row for each `domain`, `measure` and `condition`. The `value` of "number" is structures per
    mm² of labelled tissue (per million square units without a scale). That of "size" is the
    geometric mean area of the structures that the section's edge does not cut.
    """
    roles = {"condition": condition, "control": control, "donor": donor, "covariates": covariates}
    table, settings = _design(adata, key, roles)
    each = by_sample(adata, key).items()
    structures = pd.concat([measured(ground_of(one, key), name, split)[0] for name, one in each])
    return structure_tests(structures, table, settings, progress or WarningProgress(), min_spots)


def _design(adata: Sections, key: str, roles: dict[str, Any]) -> tuple[pd.DataFrame, Settings]:
    """The samples' columns, in the roles that are given or else were recorded by the fit."""
    sections, stored = by_sample(adata, key), as_list(adata)[0].uns.get(key, {}).get("settings", {})
    given = {name: value for name, value in roles.items() if value}
    settings = design_settings({"condition": USUAL_CONDITION, **stored, **given})
    columns, lazy, facts = design_columns(settings), unloaded(adata), []
    named = {settings.condition, settings.donor or settings.condition, *settings.covariates}
    for name, one in sections.items():
        if name in lazy and named <= lazy[name].facts.keys():
            facts.append(lazy[name].facts)
        else:
            facts.append(samples.facts((lazy[name].load() if name in lazy else one).obs, columns))
    return design_table(list(sections), facts, settings), settings


def design_settings(recorded: dict[str, object]) -> Settings:
    names = ("batch", "condition", "control", "donor", "covariates")
    return resolve("run", "default", None, {name: recorded.get(name) for name in names})


def run_tests(
    spots: pd.DataFrame,
    sums: pd.DataFrame | None,
    table: pd.DataFrame,
    settings: Settings,
    progress: Progress,
) -> ConditionTests:
    """`spots` is samples × domains, `sums` the pseudobulk, and `table` the samples' columns."""
    replicates, design = replicate_design(table, settings)
    spots = spots.groupby(replicates).sum().loc[design.conditions.index]
    shares = compare_shares(spots, design)
    if sums is None:
        return ConditionTests(shares, None)
    tables = {}
    for domain in progress.track(spots.columns, spots.shape[1]):
        own = design.among(spots.index[spots[domain] >= FEWEST_SPOTS])
        try:
            own.matrix()
            counts = sums.xs(domain, axis=1, level=1).T.groupby(replicates).sum()
        except InputError as error:
            progress.note(f"The genes of domain {domain} were not tested. {error}")
        else:
            tables[domain] = compare_genes(counts.loc[own.conditions.index], own)
    if not tables:
        return ConditionTests(shares, None)
    found = adjusted(pd.concat(tables, names=["domain"]).reset_index("domain"))
    return ConditionTests(shares, found.sort_values("p_value", kind="stable", ignore_index=True))


def structure_tests(
    structures: pd.DataFrame,
    table: pd.DataFrame,
    settings: Settings,
    progress: Progress,
    min_spots: int = 1,
) -> pd.DataFrame:
    """`structures` is the table of `find_structures`, and `table` the samples' columns."""
    if structures["unit"].nunique() > 1:
        raise InputError(MIXED_UNITS)
    replicates, design = replicate_design(table, settings)
    structures = structures.set_axis(replicates[structures["sample"]].array)
    areas = structures["area"].groupby(level=0).sum()[design.conditions.index] / 1e6
    is_counted = structures["spots"] >= min_spots
    numbers = is_counted.groupby([structures.index, structures["domain"]], sort=False).sum()
    numbers = numbers.unstack(fill_value=0).loc[areas.index, structures["domain"].unique()]
    tests, untested = [compare_numbers(numbers, areas, design).assign(measure="number")], []
    whole = structures[is_counted & ~structures["at_edge"]]
    for domain, own in whole.groupby("domain", sort=False)["area"]:
        try:
            tests.append(compare_sizes(own.rename(domain), design).assign(measure="size"))
        except InputError:
            untested.append(domain)
    if untested:
        progress.note(
            f"Too few replicates have whole structures of {examples(untested, 12)} to test sizes."
        )
    found = adjusted(pd.concat(tests))
    found.insert(1, "measure", found.pop("measure"))
    return found
