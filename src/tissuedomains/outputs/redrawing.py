"""Figures alone, from a stored result."""

from tissuedomains.api.explain import markers_of, tally
from tissuedomains.api.pooling import expression_totals, pools, shared_assays
from tissuedomains.api.structures import find_structures
from tissuedomains.cohort.section import Section
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.outputs import figures
from tissuedomains.outputs.cohort import cohort_shares
from tissuedomains.outputs.figures import Easel
from tissuedomains.outputs.findings import explain
from tissuedomains.outputs.run import Run


def draw_again(run: Run, progress: Progress) -> None:
    """Only what the wanted figures need is computed."""
    with figures.easel(run, progress) as easel:
        if run.wants("composition", "enrichment", "signatures", "gradients"):
            easel.draw(figures.finding_plots(run, explain(run, progress)))
        if len(run.samples) > 1 and run.is_joint:
            _draw(run, None, easel, progress)
            easel.draw(figures.share_plots(run, *cohort_shares(run)))
        easel.draw(figures.score_plots(run))
        for sample in run.samples if run.has_sample_figures else []:
            _draw(run, run.whole(sample), easel, progress)
            with progress.stage("figures"):
                easel.wait()
    if not easel.drawn:
        raise InputError(progress.notes[-1] if run.request.plots else "--plots names no figure.")


def _draw(run: Run, sample: Section | None, easel: Easel, progress: Progress) -> None:
    """One sample with its counts, or the whole cohort."""
    samples, label = run.samples if sample is None else [sample], run.key.label
    if run.wants("structures", "structure_sizes"):
        table = find_structures(samples, label)
        easel.draw(figures.structure_plots(run, samples, table), sample)
    easel.draw(figures.label_plots(run, samples), sample)
    if run.wants(*figures.GENE_PLOTS):
        with progress.stage("markers"):
            each = (pools((sample or run.whole(one)).adata, label) for one in samples)
            tallies, totals = zip(
                *((tally(own), expression_totals(own)) for own in each), strict=True
            )
        if shared_assays(tallies):
            easel.draw(figures.gene_plots(run, samples, markers_of(tallies), totals), sample)
