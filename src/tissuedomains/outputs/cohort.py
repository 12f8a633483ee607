"""What several sections with the same domains add: shares, and tests between conditions."""

from functools import partial
from importlib.util import find_spec

import pandas as pd

from tissuedomains import plotting
from tissuedomains.analysis.conditions import shares_of
from tissuedomains.api.conditions import (
    ConditionTests,
    design_settings,
    run_tests,
    spot_counts,
)
from tissuedomains.cohort.design import columns_in_use, design_table
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.run import Run
from tissuedomains.outputs.tables import DIGITS, write_csv

LEVEL = 0.05


def write_cohort(run: Run, sums: pd.DataFrame | None, progress: Progress) -> dict[str, object]:
    """`sums` is the pseudobulk. Returns what the report shows."""
    label, names = run.key.label, [one.name for one in run.samples]
    settings = design_settings(run.samples[0].adata.uns[label]["settings"])
    table = design_table(names, [one.facts for one in run.samples], settings)
    spots = spot_counts({one.name: one.adata.obs[label] for one in run.samples})
    shares = shares_of(spots)
    long = pd.DataFrame({"spots": spots.stack(), "share": shares.stack()})
    long = (
        long.rename_axis(["sample", label]).reset_index().join(table, "sample", suffixes=("", "_"))
    )
    write_csv(long, run.path("shares.csv"), DIGITS)
    conditions = table.get(columns_in_use(settings)["condition"])
    run.save(partial(plotting.shares, shares, conditions, simulated=run.is_simulated), "shares")
    if conditions is None:
        return {"shares": shares}
    if sums is not None and not find_spec("pydeseq2"):
        progress.note("Genes were not tested between conditions: pip install '.[conditions]'.")
        sums = None
    try:
        with progress.stage("tests between conditions"):
            tests = run_tests(spots, sums, table, settings, progress)
    except InputError as error:
        progress.note(f"The conditions were not tested. {error}")
        return {"shares": shares}
    write_csv(tests.shares.rename(columns={"domain": label}), run.path("share_tests.csv"), DIGITS)
    if tests.genes is not None:
        write_csv(tests.genes.rename(columns={"domain": label}), run.path("gene_tests.csv"), DIGITS)
    return {"shares": shares, "tests": _summary(tests)}


def _summary(tests: ConditionTests) -> list[dict[str, object]]:
    rows, genes = tests.shares.to_dict("records"), tests.genes
    if genes is None:
        return rows
    for row in rows:
        own = genes[(genes["domain"] == row["domain"]) & (genes["condition"] == row["condition"])]
        if len(own):
            row["genes"] = own["feature"][own["p_adjusted"] < LEVEL].tolist()
    return rows
