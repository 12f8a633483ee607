"""The commands that find domains or regions."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import tissuedomains as td
from tissuedomains.cli.arguments import (
    Folder,
    Guidance,
    Inputs,
    Molecules,
    Overwrite,
    Preset,
    Reading,
    Writing,
    flag,
    value,
)
from tissuedomains.cli.display import ShownProgress, summary
from tissuedomains.cli.options import named_lists, named_values
from tissuedomains.core.settings import OPTIONS, check_extras, domain_count, resolve, shared


def run(
    inputs: Inputs,
    *,
    domains: Annotated[str, value("N|auto", "Number of domains.")] = "auto",
    writing: Writing,
    reading: Reading,
    guidance: Guidance,
    preset: Preset = "default",
    molecules: Molecules,
    settings: dict[str, Any],
    progress: ShownProgress,
) -> None:
    """Find the domains of a section or a cohort."""
    check_extras("run", resolve("run", preset, domains, shared(settings)))
    if guidance.files:
        td.check_guidance(**vars(guidance))
    sections = _open(inputs, reading, writing, settings, progress, modalities=molecules.modality)
    with writing.folder([*inputs, *sections, *guidance.files]) as folder:
        model = td.Domains(domains, preset=preset, **shared(settings))
        model.fit(sections, scheduler=reading.scheduler, progress=progress)
        if guidance.files:
            td.refine(
                sections, **vars(guidance), n_domains=domain_count(domains), progress=progress
            )
        record = folder.write(sections, progress=progress)
    summary(record, writing.output, progress)


def predict(
    source: Annotated[
        Path, Argument(metavar="MODEL", help="A results folder of run, or its model.safetensors.")
    ],
    inputs: Inputs,
    *,
    writing: Writing,
    reading: Reading,
    molecules: Molecules,
    settings: dict[str, Any],
    progress: ShownProgress,
) -> None:
    """Label new sections with a saved model's domains."""
    model = td.Domains.load(source)
    sections = _open(inputs, reading, writing, settings, progress, modalities=molecules.modality)
    with writing.folder([*inputs, *sections, source, source / "model.safetensors"]) as folder:
        model.predict(sections, scheduler=reading.scheduler, progress=progress, **shared(settings))
        record = folder.write(sections, progress=progress)
    summary(record, writing.output, progress)


def morphology(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Sections, tables of spots, slides, or a sample sheet."),
    ],
    *,
    regions: Annotated[str, value("N|auto", "Number of regions.")] = "auto",
    writing: Writing,
    reading: Reading,
    preset: Preset = "default",
    merge_label: Annotated[
        list[str] | None, value("OLD=NEW", "Count one annotation label as another.")
    ] = None,
    drop_label: Annotated[
        list[str] | None, value("LABEL", "Leave an annotation label out of the scores.")
    ] = None,
    compare: Annotated[bool, flag("--compare", "Also try each network and clustering.")] = False,
    settings: dict[str, Any],
    progress: ShownProgress,
) -> None:
    """Find regions from H&E alone, and link them to genes. Needs the networks extra."""
    check_extras("morphology", resolve("morphology", preset, regions, shared(settings)))
    if compare and writing.labels_only:
        raise td.InputError(
            "--compare writes its own files, which --labels-only rules out. Give one of them."
        )
    merges, drops = named_values(merge_label or [], "--merge-label"), drop_label or []
    sections = _open(
        inputs, reading, writing, settings, progress, merge_labels=merges, drop_labels=drops
    )
    keywords: dict[str, Any] = shared(settings) | {"preset": preset, "progress": progress}
    with writing.folder([*inputs, *sections], "region") as folder:
        td.find_regions(sections, regions, scheduler=reading.scheduler, **keywords)
        compared = [one for one in sections if compare and one.adata.obs["region"].notna().any()]
        comparisons = [td.compare_regions(one, regions, **keywords) for one in compared]
        record = folder.write(sections, comparisons=comparisons, progress=progress)
    summary(record, writing.output, progress)


def demo(output: Folder, *, overwrite: Overwrite = False, progress: ShownProgress) -> None:
    """Run on a simulated section with an image. Needs no download."""
    with td.ResultsFolder(output, overwrite=overwrite) as folder:
        with progress.stage("simulating"):
            truth = (adata := td.simulate()).obs["true_domain"]
        td.find_domains(adata, truth.nunique(), progress=progress)
        record = folder.write(adata, annotation=truth, progress=progress)
    summary(record, output, progress)


def cortex(
    data: Annotated[Path, Argument(help="Where the downloads are kept.")],
    output: Folder,
    *,
    preset: Annotated[list[str] | None, value("default|paper", "Only this one, not both.")] = None,
    small_images: Annotated[
        bool, flag("--small-images", "Use the 2,000-pixel pictures, not the full scans.")
    ] = False,
    mirror: Annotated[str | None, value("URL", "One server that has both sites' files.")] = None,
    overwrite: Overwrite = False,
    progress: ShownProgress,
) -> None:
    """Download twelve cortex sections, and run Proust's benchmark."""
    scores = td.benchmark_cortex(
        data,
        output,
        presets=preset or ["paper", "default"],
        small_images=small_images,
        mirror=mirror,
        overwrite=overwrite,
        progress=progress,
    )
    progress.clear()
    print(f"{scores.round(3).to_string()}\nResults are in {output}")


def _open(
    inputs: list[Path],
    reading: Reading,
    writing: Writing,
    settings: dict[str, Any],
    progress: ShownProgress,
    modalities: list[str] | None = None,
    **more: Any,
) -> list[td.Section]:
    with progress.stage("reading"):
        return td.open_sections(
            inputs,
            image=reading.image,
            coordinates=reading.coordinates,
            annotation=reading.annotation,
            modalities=named_lists(modalities),
            bin_size=reading.bin_size,
            pictures=settings.get("use_image", True) or not writing.labels_only,
            absolute=bool(reading.scheduler),
            **{name: one for name, one in settings.items() if name in OPTIONS["predict"]},
            **more,
        )
