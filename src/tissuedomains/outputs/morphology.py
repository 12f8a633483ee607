"""The further tables and figures of a morphology run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from tissuedomains.api.pooling import pools
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.figures import Easel, frozen, later
from tissuedomains.outputs.run import Run

type Comparison = tuple[pd.DataFrame, pd.DataFrame]


def with_counts(run: Run) -> Run:
    """The gene factors are fitted on every sample's counts at once."""
    if run.task != "morphology" or not run.record["settings"]["n_factors"]:
        return run
    return replace(run, samples=[run.whole(sample) for sample in run.samples])


def write_morphology(
    run: Run, comparisons: Sequence[Comparison], easel: Easel, progress: Progress
) -> dict[str, Any]:
    """Link the regions to genes where there are counts. Returns more entries for `run.json`."""
    label, extra = run.key.label, {}
    try:
        if (table := _link(run, progress)) is not None:
            run.write_table(table.round(4).reset_index(), "gene_prediction")
            easel.draw({"gene_prediction": later("gene_prediction", table)})
            extra["gene_prediction"] = table.attrs
    except InputError as error:
        # The regions come from the image alone, and stand without their link to genes.
        progress.note(f"The link to genes is incomplete. {error}")
    for sample in run.samples:
        if "factor_matrix" in (record := sample.adata.uns[label]):
            matrix = record["factor_matrix"].round(4).add_prefix("factor ").reset_index(names=label)
            run.write_table(matrix, "factors", sample)
            run.write_table(record["factor_genes"].round(4), "factor_genes", sample)
    for sample, (scores, labels) in zip(run.samples, comparisons, strict=False):
        run.write_table(scores.round(4), "comparison", sample)
        easel.draw({"comparison": later("comparison", frozen(sample).adata, labels)}, sample)
    return extra


def _link(run: Run, progress: Progress) -> pd.DataFrame | None:
    """Returns how well morphology predicts each gene."""
    from tissuedomains.api.gene_link import link_genes, predict_genes, relate_factors

    sections, label, settings = (
        [one.adata for one in run.samples],
        run.key.label,
        run.record["settings"],
    )
    if not (settings["n_factors"] and (found := pools(sections, label))):
        return None
    if run.key.factors in sections[0].obsm:
        relate_factors(found[0], label)
    else:
        link_genes(
            sections,
            int(settings["n_factors"]),
            key=label,
            seed=settings["seed"],
            progress=progress,
        )
    with progress.stage("gene prediction"):
        return predict_genes(sections, key=label, seed=settings["seed"])
