"""What `morphology` does, between its arguments and its summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tissuedomains.analysis.agreement import relabel
from tissuedomains.cli.jobs import Files, Output, sample_names
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import PER_SECTION_SETTINGS, spread
from tissuedomains.images.opening import is_image
from tissuedomains.outputs.run import Run, Sample, write_record, write_results
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.section import read
from tissuedomains.readers.slide_grid import tile_slide
from tissuedomains.workflows.comparison import compare_regions
from tissuedomains.workflows.gene_link import link_genes, pool, predict_genes
from tissuedomains.workflows.regions import find_regions


@dataclass(frozen=True)
class Extras:
    merge: Mapping[str, str]
    drop: Sequence[str]
    compare: bool


def morphology(
    sections: Sequence[Files],
    output: Output,
    arguments: Mapping[str, Any],
    extras: Extras,
    progress: Progress,
) -> dict[str, Any]:
    if extras.compare and output.labels_only:
        raise InputError(
            "--compare writes its own files, which --labels-only rules out. Give one of them."
        )
    if (extras.merge or extras.drop) and not any(files.annotation for files in sections):
        raise InputError(
            "--merge-label and --drop-label change an annotation. Give one with --annotation."
        )
    own = {name: spread(name, arguments[name], len(sections)) for name in PER_SECTION_SETTINGS}
    each = [{**arguments, **{name: own[name][i] for name in own}} for i in range(len(sections))]
    sections = [
        replace(one, image=one.image or one.input) if is_image(one.input) else one
        for one in sections
    ]
    with output.staging("morphology", sections) as folder:
        with progress.stage("reading"):
            names = sample_names([files.input for files in sections])
            samples = [_sample(*parts, extras) for parts in zip(names, sections, each, strict=True)]
        run = Run("morphology", folder, samples)
        images = [files.image for files in sections]
        find_regions([one.adata for one in samples], image=images, progress=progress, **arguments)
        extra = {} if output.labels_only else _explain(run, progress)
        for sample, image, settings in (
            zip(samples, images, each, strict=True) if extras.compare else ()
        ):
            from tissuedomains.outputs.morphology import write_comparison

            compared = compare_regions(
                sample.adata,
                image=image,
                annotation=sample.reference,
                progress=progress,
                **settings,
            )
            write_comparison(run, sample, *compared)
        with progress.stage("writing"):
            write_results(run, labels_only=output.labels_only)
        return write_record(run, progress, extra)


def _sample(name: str, files: Files, settings: Mapping[str, Any], extras: Extras) -> Sample:
    if is_image(files.input):
        adata = tile_slide(
            files.input, microns_per_pixel=settings["microns_per_pixel"], pitch=settings["pitch"]
        )
    else:
        adata = read(files.input, coordinates=files.coordinates)
    if files.annotation is None:
        return Sample(name, adata, files.named)
    reference = read_annotation(files.annotation, adata.obs_names)
    return Sample(name, adata, files.named, relabel(reference, extras.merge, extras.drop))


def _explain(run: Run, progress: Progress) -> dict[str, Any]:
    """Link the regions to genes where there are counts, and write the further files."""
    from tissuedomains.outputs.morphology import write_morphology, write_prediction

    sections, extra = [one.adata for one in run.samples], {}
    settings = sections[0].uns[run.key.label]["settings"]
    try:
        if settings["n_factors"] and pool(sections, run.key.label):
            link_genes(sections, settings["n_factors"], seed=settings["seed"], progress=progress)
            with progress.stage("gene prediction"):
                table = predict_genes(sections, seed=settings["seed"])
            write_prediction(run, table)
            extra["gene_prediction"] = table.attrs
    except InputError as error:
        # The regions come from the image alone, and stand without their link to genes.
        progress.note(f"The link to genes is incomplete. {error}")
    with progress.stage("figures"):
        for sample in run.samples:
            write_morphology(run, sample)
    return extra
