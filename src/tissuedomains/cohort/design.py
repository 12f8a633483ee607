"""A cohort's batches, donors and conditions."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from tissuedomains.analysis.conditions import Design
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.readers.numerals import as_numbers
from tissuedomains.readers.samples import NO_COLUMN

Facts = Mapping[str, str | None]
EACH_SAMPLE, USUAL_BATCH, USUAL_CONDITION, USUAL_DONOR = "sample", "batch", "condition", "donor"
LIKE_SAMPLES = "auto"
DONOR_WORDS = (USUAL_DONOR, "patient", "subject", "participant", "individual")
ANIMAL_WORDS = ("mouse", "animal", "rat", "embryo")
ID_ENDINGS = ("", "_id", "id", "-id", "_no", "_no_", "_nr", "_number", "_#", "_name", "_code")
DONOR_COLUMNS = [word + ending for word in DONOR_WORDS + ANIMAL_WORDS for ending in ID_ENDINGS]
# A section has a domain if the domain holds this share of it.
PRESENT = 0.005


def columns_in_use(settings: Settings) -> dict[str, str]:
    """The column for each role. The usual name serves where the user named none."""
    batch = (
        USUAL_BATCH if settings.batch in (LIKE_SAMPLES, EACH_SAMPLE, NO_COLUMN) else settings.batch
    )
    return {
        "batch": batch,
        "condition": settings.condition or USUAL_CONDITION,
        "donor": settings.donor or USUAL_DONOR,
    }


def design_columns(settings: Settings) -> list[str]:
    """Every column that may play a part."""
    donors = [] if settings.donor else DONOR_COLUMNS
    return list(dict.fromkeys([*columns_in_use(settings).values(), *donors, *settings.covariates]))


def design_table(names: Sequence[str], facts: Sequence[Facts], settings: Settings) -> pd.DataFrame:
    """Samples × the columns that all of them fill. A column that the user named must be one."""
    batch = None if settings.batch == LIKE_SAMPLES else settings.batch
    named = [batch, settings.condition, settings.donor, *settings.covariates]
    known = {name for one in facts for name in one}
    columns = [name for name in design_columns(settings) if name in known or name in named]
    table = pd.DataFrame(list(facts), pd.Index(names, name="sample"), columns)
    if settings.donor in (EACH_SAMPLE, NO_COLUMN):
        table = table.drop(columns=settings.donor)
    is_missing, is_tested = table.isna(), columns_in_use(settings)["condition"] in table
    for column in table.columns[is_missing.any()]:
        gaps = table.index[is_missing[column]]
        # A half-filled donor column would silently turn sections into replicates.
        if column in named or (is_tested and len(gaps) < len(table) and column != USUAL_BATCH):
            raise InputError(
                f"{examples(gaps)} should have one value in the column {column!r}, in the sample "
                "sheet or in obs. Fill it in for every sample."
            )
    # Control and control are one condition, spelt as it first appears.
    return table.dropna(axis=1).apply(
        lambda own: own.groupby(own.str.casefold()).transform("first")
    )


def _donor_columns(table: pd.DataFrame, settings: Settings) -> list[str]:
    """The columns that may name the donors. One called donor, or named as such, settles it."""
    if (stated := columns_in_use(settings)["donor"]) in table or settings.donor:
        return [stated] * (stated in table)
    return [name for name in table if name in DONOR_COLUMNS and name != settings.condition]


def donors_of(table: pd.DataFrame, settings: Settings) -> pd.Series:
    """Each sample's donor, which is the sample itself if no column says."""
    found = _donor_columns(table, settings)
    if len({tuple(pd.factorize(table[name])[0]) for name in found}) > 1:
        raise InputError(
            f"The columns {examples(found)} group the samples differently. Name the one that "
            "holds the replicates with --donor."
        )
    return table[found[0]] if found else table.index.to_series()


def check_design(
    names: Sequence[str], facts: Sequence[Facts], settings: Settings, progress: Progress
) -> pd.DataFrame:
    """The `design_table`, once its faults have been raised or noted."""
    table, roles = design_table(names, facts, settings), columns_in_use(settings)
    if roles["condition"] not in table:
        if settings.control or settings.covariates:
            raise InputError("--control and --covariates need a condition. Give --condition.")
        return table
    replicate_design(table, settings)
    if (donor := donors_of(table, settings).name) not in (EACH_SAMPLE, roles["donor"]):
        progress.note(
            f"The column {donor!r} names the replicates. Give --donor to use another, or --donor "
            "sample if every sample is its own."
        )
    if roles["batch"] in table:
        pairs = table[[roles["batch"], roles["condition"]]].drop_duplicates()
        if pairs.iloc[:, 0].is_unique and pairs.iloc[:, 1].nunique() > 1:
            progress.note(
                f"Batch and condition coincide: no {roles['batch']} holds two conditions. A "
                "difference between conditions may be technical, and correction may hide a real "
                "one."
            )
    return table


def batch_codes(
    names: Sequence[str], facts: Sequence[Facts], settings: Settings, progress: Progress
) -> Ints:
    if len(names) == 1:
        return np.zeros(1, int)
    table = check_design(names, facts, settings, progress)
    if settings.batch == NO_COLUMN:
        return np.zeros(len(names), int)
    if settings.batch in (LIKE_SAMPLES, EACH_SAMPLE):
        return np.arange(len(names))
    return pd.factorize(table[settings.batch])[0]


def note_absent_domains(
    names: Sequence[str],
    facts: Sequence[Facts],
    found: Sequence[Domains],
    settings: Settings,
    progress: Progress,
) -> None:
    """Say which domains occur in only one donor, or without donors in only one sample."""
    if len(names) == 1:
        return
    table = design_table(names, facts, settings)
    donors = (table[name] for name in _donor_columns(table, settings))
    owners = next((one for one in donors if one.nunique() > 1), table.index)
    shares = [np.bincount(one.labels, minlength=one.count) / len(one.labels) for one in found]
    has = pd.DataFrame(shares).ge(PRESENT).groupby(owners.to_numpy()).any()
    for code in has.columns[has.sum() == 1]:
        progress.note(f"Domain {code + 1} occurs only in the {owners.name} {has[code].idxmax()!r}.")


def replicate_design(table: pd.DataFrame, settings: Settings) -> tuple[pd.Series, Design]:
    """Each sample's replicate, and the design. `table` comes from `design_table`."""
    roles = columns_in_use(settings)
    conditions = table[roles["condition"]]
    donors = donors_of(table, settings)
    replicates = pd.Series(
        pd.factorize(pd.MultiIndex.from_arrays([donors, conditions]))[0], table.index
    )
    replicates = "replicate " + replicates.astype(str)
    by_replicate = table.groupby(replicates, sort=False)
    rows, is_constant = by_replicate.first(), (by_replicate.nunique() == 1).all()
    if varying := [name for name in settings.covariates if not is_constant[name]]:
        raise InputError(
            f"{examples(varying)} differs between sections of one donor and condition, which are "
            "one replicate. Leave it out of --covariates."
        )
    adjustments = pd.DataFrame(
        {name: _amounts(rows[name], roles) for name in settings.covariates}, rows.index
    )
    if (paired := donors.groupby(replicates, sort=False).first()).duplicated().any():
        adjustments.insert(0, "the pairing by donor", paired)
    design = Design(rows[roles["condition"]], _control(conditions, settings), adjustments)
    if is_constant.get(roles["batch"]):
        with suppress(InputError):
            batched = replace(
                design, adjustments=adjustments.assign(**{roles["batch"]: rows[roles["batch"]]})
            )
            batched.matrix()
            design = batched
    return replicates, design


def _amounts(values: pd.Series, roles: Mapping[str, str]) -> pd.Series:
    parsed = as_numbers(values, f"the column {values.name!r}")
    return values if parsed.isna().any() or values.name in roles.values() else parsed


def _control(conditions: pd.Series, settings: Settings) -> str:
    if not settings.control:
        return conditions.iloc[0]
    if (matches := conditions[conditions.str.casefold() == settings.control.casefold()]).empty:
        raise InputError(
            f"No sample has the condition {settings.control!r}. "
            f"Choose among {examples(conditions.unique(), 10)}."
        )
    return matches.iloc[0]
