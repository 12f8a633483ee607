"""Everything beyond the labels: tables, figures, exports and the report."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tissuedomains import plotting
from tissuedomains.analysis.agreement import dice, score
from tissuedomains.api.explain import (
    Shapes,
    Tallies,
    known_scale,
    markers_of,
    measure_domains,
    shared_features,
    summed_counts,
    tally,
    top_markers,
)
from tissuedomains.api.pooling import pools
from tissuedomains.api.results import whole
from tissuedomains.cohort.section import Section
from tissuedomains.core.arrays import Arrays
from tissuedomains.core.cache import digest
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.cohort import write_cohort
from tissuedomains.outputs.exports import write_exports
from tissuedomains.outputs.report.levels import levels_of
from tissuedomains.outputs.report.page import report_section, write_report
from tissuedomains.outputs.run import Run, write_anndata
from tissuedomains.outputs.tables import DIGITS, write_csv
from tissuedomains.plotting.colours import palette
from tissuedomains.plotting.expression import MOST_GENES
from tissuedomains.readers import spots
from tissuedomains.readers.pictures import keep_picture, picture_of


def write_details(run: Run, progress: Progress) -> None:
    """The counts of one sample are in memory at a time."""
    label, count = run.key.label, len(run.samples)
    groups = [run.samples] if run.is_joint else [[sample] for sample in run.samples]
    with progress.stage("markers"):
        each = progress.track(run.samples, count)
        tallies = {one.name: tally(pools(whole(one, run.key).adata, label)) for one in each}
        markers = [
            table
            for group in groups
            for table in [_write_markers(run, group, tallies)] * len(group)
        ]
    cohort = {}
    if count > 1 and run.is_joint:
        cohort = write_cohort(run, _write_pseudobulk(run, tallies), progress)
    with progress.stage("report"):
        levels = [own for group in groups for own in levels_of(group, run.key)]
    sections = []
    for number, (light, table, own_levels) in enumerate(
        zip(run.samples, markers, levels, strict=True)
    ):
        sample, which = whole(light, run.key), f" ({number + 1} of {count})" * (count > 1)
        with progress.stage("shapes and exports", which):
            if "image" in sample.inputs and "preview" not in sample.adata.uns[label].get(
                "image", {}
            ):
                keep_picture(sample.adata, sample.inputs["image"], label)
            shapes = measure_domains(sample.adata, label)
            _write_shapes(run, sample, shapes)
            write_exports(run, sample, shapes.territory)
        with progress.stage("figures", which):
            _write_figures(run, sample, table, tallies.pop(sample.name))
        with progress.stage("report", which):
            sections.append(report_section(run, sample, own_levels, shapes))
        with progress.stage("writing", which):
            write_anndata(run, sample)
        light.adata.uns[label].get("image", {}).pop("preview", None)
    scored = {
        one.name: score(one.adata.obs[label], one.reference)
        for one in run.samples
        if one.reference is not None
    }
    if len(scored) > 1:
        run.save(partial(plotting.scores, pd.DataFrame(scored).T[["ari", "nmi"]]), "scores")
    with progress.stage("report"):
        write_report(run, sections, cohort, progress.notes)


def _write_markers(
    run: Run, samples: Sequence[Section], tallies: dict[str, Tallies]
) -> pd.DataFrame | None:
    if not shared_features(own := [tallies[sample.name] for sample in samples]):
        return None
    markers, owner = markers_of(own), None if run.is_joint else samples[0]
    table = markers.rename(columns={"domain": run.key.label})
    write_csv(table, run.path("markers.csv", owner), DIGITS)
    return markers


def _write_pseudobulk(run: Run, tallies: dict[str, Tallies]) -> pd.DataFrame | None:
    """Returns the sums if they are counts, which DESeq2 needs."""
    if not (shared := shared_features(list(tallies.values()))):
        return None
    sums = summed_counts(tallies, run.key.label)
    flat = sums.set_axis([f"{name}|{domain}" for name, domain in sums.columns], axis=1)
    write_csv(flat.reset_index(), run.path("pseudobulk.csv"))
    return None if next(iter(shared)) == "metabolite" else sums


def _write_shapes(run: Run, sample: Section, shapes: Shapes) -> None:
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
        "unit": pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), [shapes.unit]),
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


def _write_figures(run: Run, sample: Section, markers: pd.DataFrame | None, own: Tallies) -> None:
    """They take most of a cohort's time, so an interrupted run finds them in the cache."""
    adata, key, figures = sample.adata, run.key, _figures(run, sample, markers)
    names = [f"{name}.{ending}" for name in figures for ending in run.figure_formats]

    def fingerprint() -> str:
        labels, picture = adata.obs[key.label], picture_of(adata, key.label)
        shown = [labels, adata.obs[key.confidence], sample.reference]
        parts = [pd.util.hash_pandas_object(one).to_numpy() for one in shown if one is not None]
        parts += [spots.coordinates(adata), known_scale(adata, key.label), run.is_simulated]
        parts += [picture.planes, picture.matrix, picture.names] if picture else []
        parts += [part for one in own.values() for part in (one.ranks.ranks, one.ranks.values)]
        genes = None if markers is None else top_markers(markers, 5)["feature"].tolist()
        embedding = adata.obsm[key.embedding]
        return digest("figures", *parts, embedding, labels.cat.categories.tolist(), genes, names)

    def draw() -> Arrays:
        for name, figure in figures.items():
            run.save(partial(figure, key=key.label), name, sample)
        return {name: np.fromfile(run.path(name, sample), np.uint8) for name in names}

    drawn = run.cache.fetch(fingerprint, draw)
    for name in names:
        run.path(name, sample).write_bytes(drawn[name].data)


def _figures(run: Run, sample: Section, markers: pd.DataFrame | None) -> dict[str, partial[Figure]]:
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
    return figures
