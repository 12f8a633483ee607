"""Each domain's share of each sample, and what differs between conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from tissuedomains.analysis.conditions import adjusted, compare_genes, compare_shares, shares_of
from tissuedomains.api.explain import labelled_parts, pseudobulk
from tissuedomains.cohort.design import (
    USUAL_CONDITION,
    design_columns,
    design_table,
    replicate_design,
)
from tissuedomains.cohort.sections import Sections, as_list
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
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
    return {name: obs[key] for name, obs in _obs_by_sample(adata, key).items()}


def _obs_by_sample(adata: Sections, key: str) -> dict[str, pd.DataFrame]:
    owners = as_list(adata)
    return {
        part.name: owners[part.owner].obs.iloc[slice(None) if part.rows is None else part.rows]
        for part in labelled_parts(adata, key)
    }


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
    obs, stored = _obs_by_sample(adata, key), as_list(adata)[0].uns.get(key, {}).get("settings", {})
    given = {name: value for name, value in roles.items() if value}
    settings = design_settings({"condition": USUAL_CONDITION, **stored, **given})
    facts = [samples.facts(own, design_columns(settings)) for own in obs.values()]
    table = design_table(list(obs), facts, settings)
    sums = pseudobulk(adata, key) if genes else None
    spots = spot_counts(_labels(adata, key))
    return run_tests(spots, sums, table, settings, progress or Progress())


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
