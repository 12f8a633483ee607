"""What `morphology` does, between its arguments and its summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tissuedomains.analysis.agreement import relabel
from tissuedomains.cli.jobs import Files, Output, finish, load_sample, sample_names
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import PER_SECTION_SETTINGS, spread
from tissuedomains.images.opening import is_image
from tissuedomains.outputs.run import Sample
from tissuedomains.readers.section import read
from tissuedomains.readers.slide_grid import tile_slide
from tissuedomains.workflows.comparison import compare_regions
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
        run = output.run("morphology", folder, samples)
        images = [files.image for files in sections]
        find_regions([one.adata for one in samples], image=images, progress=progress, **arguments)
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
        return finish(run, output, progress)


def _sample(name: str, files: Files, settings: Mapping[str, Any], extras: Extras) -> Sample:
    if is_image(files.input):
        adata = tile_slide(
            files.input, microns_per_pixel=settings["microns_per_pixel"], pitch=settings["pitch"]
        )
    else:
        adata = read(files.input, coordinates=files.coordinates)
    sample = load_sample(name, files, adata)
    if sample.reference is not None:
        sample.reference = relabel(sample.reference, extras.merge, extras.drop)
    return sample
