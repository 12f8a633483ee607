"""The further tables and figures of a morphology run."""

import pandas as pd

from tissuedomains import plotting
from tissuedomains.analysis.agreement import dice
from tissuedomains.outputs.run import Run, Sample
from tissuedomains.outputs.tables import write_csv


def write_morphology(run: Run, sample: Sample) -> None:
    adata, label, record = sample.adata, run.key.label, sample.adata.uns[run.key.label]
    plotting.patches(adata, label, save=run.path("patches.png", sample))
    plotting.morphology(adata, label, save=run.path("morphology.png", sample))
    if sample.reference is not None:
        matrix = dice(adata.obs[label], sample.reference)
        write_csv(matrix.round(4).reset_index(names="annotation"), run.path("dice.csv", sample))
        plotting.dice(adata, sample.reference, label, save=run.path("dice.png", sample))
    if "factor_matrix" in record:
        matrix = record["factor_matrix"].round(4).add_prefix("factor ").reset_index(names=label)
        write_csv(matrix, run.path("factors.csv", sample))
        write_csv(record["factor_genes"].round(4), run.path("factor_genes.csv", sample))
        plotting.factors(adata, label, save=run.path("factors.png", sample))
        plotting.factor_genes(adata, label, save=run.path("factor_genes.png", sample))


def write_prediction(run: Run, table: pd.DataFrame) -> None:
    write_csv(table.round(4).reset_index(), run.folder / "gene_prediction.csv")
    plotting.gene_prediction(table, save=run.folder / "gene_prediction.png")


def write_comparison(run: Run, sample: Sample, table: pd.DataFrame, labels: pd.DataFrame) -> None:
    write_csv(table.round(4), run.path("comparison.csv", sample))
    plotting.comparison(sample.adata, labels, save=run.path("comparison.png", sample))
