"""Everything beyond the labels: tables, figures, exports and the report."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from tissuedomains import plotting
from tissuedomains.analysis.agreement import dice, score
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.exports import write_exports
from tissuedomains.outputs.report.page import write_report
from tissuedomains.outputs.run import Run, Sample
from tissuedomains.outputs.tables import write_csv
from tissuedomains.plotting.colours import palette
from tissuedomains.plotting.expression import MOST_GENES
from tissuedomains.workflows.explain import (
    Shapes,
    markers_of,
    measure_domains,
    pseudobulk,
    top_markers,
)
from tissuedomains.workflows.pictures import picture_of
from tissuedomains.workflows.pooling import pools

DIGITS = "%.5g"


def write_details(run: Run, progress: Progress) -> None:
    label = run.key.label
    with progress.stage("markers"):
        groups = [run.samples] if run.is_joint else [[sample] for sample in run.samples]
        markers = [table for group in groups for table in [_write_markers(run, group)] * len(group)]
    with progress.stage("shapes and exports"):
        shapes = [measure_domains(sample.adata, label) for sample in run.samples]
        for sample, own in zip(run.samples, shapes, strict=True):
            _write_shapes(run, sample, own)
            write_exports(run, sample, own.territory)
    with progress.stage("figures"):
        for sample, table in progress.track(zip(run.samples, markers, strict=True), len(markers)):
            _write_figures(run, sample, table)
        scored = {
            one.name: score(one.adata.obs[label], one.reference)
            for one in run.samples
            if one.reference is not None
        }
        if len(scored) > 1:
            run.save(partial(plotting.scores, pd.DataFrame(scored).T[["ari", "nmi"]]), "scores")
    with progress.stage("report"):
        write_report(run, shapes, progress.notes)


def _write_markers(run: Run, samples: Sequence[Sample]) -> pd.DataFrame | None:
    sections, label = [sample.adata for sample in samples], run.key.label
    if not (found := pools(sections, label)):
        return None
    markers, owner = markers_of(found), None if run.is_joint else samples[0]
    write_csv(markers.rename(columns={"domain": label}), run.path("markers.csv", owner), DIGITS)
    if len(samples) > 1:
        sums = pseudobulk(sections, label, [sample.name for sample in samples])
        sums.columns = [f"{name}|{domain}" for name, domain in sums.columns]
        write_csv(sums.reset_index(), run.path("pseudobulk.csv"), "%.10g")
    return markers


def _write_shapes(run: Run, sample: Sample, shapes: Shapes) -> None:
    adata, key = sample.adata, run.key
    write_csv(
        shapes.domains.reset_index().assign(unit=shapes.unit), run.path("areas.csv", sample), DIGITS
    )
    write_csv(shapes.borders.assign(unit=shapes.unit), run.path("borders.csv", sample), DIGITS)
    adata.obs[key.border_distance] = shapes.border_distance
    adata.uns[f"{key.label}_colors"] = palette(len(shapes.domains))
    facts = {
        "barcode": adata.obs_names,
        "border_distance": shapes.border_distance.array,
        "unit": shapes.unit,
    }
    write_csv(
        pd.DataFrame(facts).assign(
            left_out=adata.obs.get(key.left_out, pd.Series(index=adata.obs_names)).array
        ),
        run.path("spot_details.csv", sample),
        DIGITS,
    )
    if sample.reference is not None:
        matrix = dice(adata.obs[key.label], sample.reference).reset_index(names="annotation")
        write_csv(matrix, run.path("dice.csv", sample), DIGITS)


def _write_figures(run: Run, sample: Sample, markers: pd.DataFrame | None) -> None:
    adata, label = sample.adata, run.key.label
    figures = {
        f"{label}s": partial(plotting.domains, adata),
        f"each_{label}": partial(plotting.each_domain, adata),
        "confidence": partial(plotting.confidence, adata),
    }
    if sample.reference is not None:
        figures["dice"] = partial(plotting.dice, adata, sample.reference)
    if run.task == "run" and "image" in adata.uns[label] and picture_of(adata, label):
        figures["channels"] = partial(plotting.channels, adata)
    if markers is not None and len(
        best := top_markers(markers, 1)["feature"].unique()[:MOST_GENES]
    ):
        several = top_markers(markers, 5)["feature"].unique()[: 5 * MOST_GENES]
        figures["marker_heatmap"] = partial(plotting.marker_heatmap, adata, several)
        for name, draw in (
            ("marker_maps", plotting.genes),
            ("marker_violins", plotting.violins),
            ("marker_boxes", plotting.boxes),
        ):
            figures[name] = partial(draw, adata, best)
    if run.umap:
        figures["umap"] = partial(plotting.umap, adata)
    for name, figure in figures.items():
        run.save(partial(figure, key=label), name, sample)
