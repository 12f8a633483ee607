"""What several sections with the same domains add: shares, and tests between conditions."""

from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd

from tissuedomains.analysis.conditions import shares_of
from tissuedomains.api.conditions import (
    ConditionTests,
    design_settings,
    run_tests,
    spot_counts,
    structure_tests,
)
from tissuedomains.api.explain import Tallies, summed_counts
from tissuedomains.api.pooling import shared_assays
from tissuedomains.cohort.design import columns_in_use, design_table
from tissuedomains.core.errors import InputError, require_extra
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.outputs.figures import Easel, share_plots
from tissuedomains.outputs.run import TABLES, Run
from tissuedomains.outputs.tables import write_csv

LEVEL = 0.05


def _design(run: Run) -> tuple[pd.DataFrame, pd.DataFrame, Settings]:
    """Each sample's spots by domain, and what is known of it."""
    settings = design_settings(run.record["settings"])
    spots = spot_counts({one.name: one.adata.obs[run.key.label] for one in run.samples})
    names, facts = [one.name for one in run.samples], [one.facts for one in run.samples]
    return spots, design_table(names, facts, settings), settings


def cohort_shares(run: Run) -> tuple[pd.DataFrame, pd.Series | None]:
    """With the samples' conditions."""
    spots, table, settings = _design(run)
    return shares_of(spots), table.get(columns_in_use(settings)["condition"])


def write_cohort(
    run: Run,
    tallies: dict[str, Tallies],
    structures: pd.DataFrame,
    easel: Easel,
    progress: Progress,
) -> dict[str, object]:
    """Returns what the report shows."""
    (spots, table, settings), (shares, conditions) = _design(run), cohort_shares(run)
    easel.draw(share_plots(run, shares, conditions))
    long = pd.DataFrame({"spots": spots.stack(), "share": shares.stack()})
    long = long.rename_axis(["sample", label := run.key.label]).reset_index()
    run.write_table(long.join(table, "sample", suffixes=("", "_")), "shares")
    sums, shown = _write_pseudobulk(run, tallies), dict[str, object](shares=shares)
    if conditions is None:
        return shown
    counts = None
    if sums is not None:
        with _or_a_note("Genes were not tested between conditions.", progress):
            require_extra("conditions", "That")
            counts = sums
    with (
        _or_a_note("The conditions were not tested.", progress),
        progress.stage("tests between conditions"),
    ):
        tests = run_tests(spots, counts, table, settings, progress)
        shown["tests"] = _summary(tests)
        run.write_table(tests.shares.rename(columns={"domain": label}), "share_tests")
        if tests.genes is not None:
            run.write_table(tests.genes.rename(columns={"domain": label}), "gene_tests")
        with _or_a_note("Structures were not tested between conditions.", progress):
            run.write_table(
                structure_tests(structures, table, settings, progress), "structure_tests"
            )
    return shown


@contextmanager
def _or_a_note(outcome: str, progress: Progress) -> Iterator[None]:
    """The domains stand without the tests."""
    try:
        yield
    except InputError as error:
        progress.note(f"{outcome} {error}")


def _write_pseudobulk(run: Run, tallies: dict[str, Tallies]) -> pd.DataFrame | None:
    """Returns the sums if they are counts, which DESeq2 needs."""
    if not (shared := shared_assays(list(tallies.values()))):
        return None
    sums = summed_counts(tallies, run.key.label)
    flat = sums.set_axis([f"{name}|{domain}" for name, domain in sums.columns], axis=1)
    write_csv(flat.reset_index(), run.path("pseudobulk.csv", None, TABLES))
    return None if next(iter(shared)) == "metabolite" else sums


def _summary(tests: ConditionTests) -> list[dict[str, object]]:
    rows, genes = tests.shares.to_dict("records"), tests.genes
    if genes is None:
        return rows
    for row in rows:
        own = genes[(genes["domain"] == row["domain"]) & (genes["condition"] == row["condition"])]
        if len(own):
            row["genes"] = own["feature"][own["p_adjusted"] < LEVEL].tolist()
    return rows
