"""The further tables and figures of a morphology run."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from tissuedomains import plotting
from tissuedomains.api.gene_link import link_genes, predict_genes, relate_factors
from tissuedomains.api.pooling import pools
from tissuedomains.api.results import whole
from tissuedomains.cohort.section import Section
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.run import Run
from tissuedomains.outputs.tables import write_csv


def with_counts(run: Run) -> Run:
    """The gene factors are fitted on every sample's counts at once."""
    if not run.samples[0].adata.uns[run.key.label]["settings"]["n_factors"]:
        return run
    return replace(run, samples=[whole(sample, run.key) for sample in run.samples])


def write_morphology(run: Run, progress: Progress) -> dict[str, Any]:
    """Link the regions to genes where there are counts. Returns more entries for `run.json`."""
    sections, label, extra = [one.adata for one in run.samples], run.key.label, {}
    settings = sections[0].uns[label]["settings"]
    try:
        if settings["n_factors"] and (found := pools(sections, label)):
            if run.key.factors in sections[0].obsm:
                relate_factors(found[0], label)
            else:
                link_genes(
                    sections, int(settings["n_factors"]), seed=settings["seed"], progress=progress
                )
            with progress.stage("gene prediction"):
                table = predict_genes(sections, seed=settings["seed"])
            write_csv(table.round(4).reset_index(), run.path("gene_prediction.csv"))
            run.save(partial(plotting.gene_prediction, table), "gene_prediction")
            extra["gene_prediction"] = table.attrs
    except InputError as error:
        # The regions come from the image alone, and stand without their link to genes.
        progress.note(f"The link to genes is incomplete. {error}")
    with progress.stage("figures"):
        for sample in run.samples:
            _write_sample(run, whole(sample, run.key))
    return extra


def _write_sample(run: Run, sample: Section) -> None:
    adata, label, record = sample.adata, run.key.label, sample.adata.uns[run.key.label]
    run.save(partial(plotting.patches, adata, label), "patches", sample)
    run.save(partial(plotting.morphology, adata, label), "morphology", sample)
    if "factor_matrix" in record:
        matrix = record["factor_matrix"].round(4).add_prefix("factor ").reset_index(names=label)
        write_csv(matrix, run.path("factors.csv", sample))
        write_csv(record["factor_genes"].round(4), run.path("factor_genes.csv", sample))
        run.save(partial(plotting.factors, adata, label), "factors", sample)
        run.save(partial(plotting.factor_genes, adata, label), "factor_genes", sample)


def write_comparison(run: Run, sample: Section, table: pd.DataFrame, labels: pd.DataFrame) -> None:
    write_csv(table.round(4), run.path("comparison.csv", sample))
    run.save(partial(plotting.comparison, sample.adata, labels), "comparison", sample)
