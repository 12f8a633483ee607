"""The `tissuedomains` command. It parses, calls the public API and prints.

`td`'s names load on first use, so numerical libraries load only once there is work to do.
"""

import atexit
import gc
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tissuedomains as td
from tissuedomains.cli.arguments import (
    Annotation,
    Folder,
    Inputs,
    Overwrite,
    Preset,
    Results,
    flag,
    value,
)
from tissuedomains.cli.display import ShownProgress, summary
from tissuedomains.cli.options import (
    Grouped,
    Guidance,
    Molecules,
    Reading,
    Writing,
    expanded,
    named_lists,
    named_values,
)
from tissuedomains.core.settings import OPTIONS, check_extras, domain_count, resolve, shared

OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def command(function: Any) -> Any:
    return app.command(cls=Grouped)(expanded(function))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tissuedomains {td.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find a tissue's spatial domains from its counts, coordinates and microscope image."""


@command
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
    sections = _open(inputs, reading, writing, settings, progress, modalities=molecules.modality)
    with _folder(writing, [*inputs, *sections, *guidance.files]) as folder:
        model = td.Domains(domains, preset=preset, **shared(settings))
        model.fit(sections, scheduler=reading.scheduler, progress=progress)
        if guidance.files:
            td.refine(
                sections, **vars(guidance), n_domains=domain_count(domains), progress=progress
            )
        record = folder.write(sections, progress=progress)
    summary(record, writing.output, progress)


@command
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
    with _folder(writing, [*inputs, *sections, source, source / "model.safetensors"]) as folder:
        model.predict(sections, scheduler=reading.scheduler, progress=progress, **shared(settings))
        record = folder.write(sections, progress=progress)
    summary(record, writing.output, progress)


@command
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
    with _folder(writing, [*inputs, *sections], "region") as folder:
        td.find_regions(sections, regions, scheduler=reading.scheduler, **keywords)
        compared = [one for one in sections if compare and one.adata.obs["region"].notna().any()]
        comparisons = [td.compare_regions(one, regions, **keywords) for one in compared]
        record = folder.write(sections, comparisons=comparisons, progress=progress)
    summary(record, writing.output, progress)


@command
def refine(
    results: Results,
    *,
    guidance: Guidance,
    writing: Writing,
    annotation: Annotation = None,
    progress: ShownProgress,
) -> None:
    """Steer a result's domains with marks or marker genes, without fitting again."""
    key = td.result_key(sections := td.read_results(results))
    with _folder(writing, [*sections, *guidance.files, annotation], key) as folder:
        td.refine(sections, **vars(guidance), key=key, progress=progress)
        record = folder.write(sections, annotation=annotation, progress=progress)
    summary(record, writing.output, progress)


@command
def view(
    results: Results,
    *,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="Port on this machine; 0 takes a free one.")
    ] = 0,
    no_browser: Annotated[bool, flag("--no-browser", "Only print the address.")] = False,
    progress: ShownProgress,
) -> None:
    """Explore, correct and name a result's domains in the browser."""
    td.view(results, port=port, open_browser=not no_browser)


@command
def recut(
    results: Results,
    *,
    domains: Annotated[int | None, value("N", "New number of domains.")] = None,
    split: Annotated[str | None, value("DOMAIN", "One domain to divide in two.")] = None,
    writing: Writing,
    annotation: Annotation = None,
    progress: ShownProgress,
) -> None:
    """Merge or divide a result's domains, without fitting again."""
    key = td.result_key(sections := td.read_results(results))
    with _folder(writing, [*sections, annotation], key) as folder:
        td.recut(sections, domains, split=split, key=key)
        record = folder.write(sections, annotation=annotation, progress=progress)
    summary(record, writing.output, progress)


@command
def rename(
    results: Results,
    names: Annotated[Path, Argument(help="A table with the columns domain and name.")],
    *,
    writing: Writing,
    progress: ShownProgress,
) -> None:
    """Name a result's domains, and merge those with one name."""
    key = td.result_key(sections := td.read_results(results))
    with _folder(writing, [*sections, names], key) as folder:
        td.rename(sections, names, key=key)
        record = folder.write(sections, progress=progress)
    summary(record, writing.output, progress)


@command
def compare(
    labels: Annotated[
        list[Path], Argument(help="Tables of barcode and label, or results folders.")
    ],
    *,
    annotation: Annotated[
        Path | None, value("FILE", "Score each against this, and not in pairs.")
    ] = None,
    embedding: Annotated[
        Path | None, value("FILE", "An .h5ad for the silhouette, if not the first's own.")
    ] = None,
    progress: ShownProgress,
) -> None:
    """Score label files: ARI, NMI, Dice and silhouette, as CSV."""
    from tissuedomains.outputs.tables import write_csv

    scores = td.compare_labels(labels, annotation=annotation, embedding=embedding)
    write_csv(scores, sys.stdout, "%.4f")


@command
def demo(output: Folder, *, overwrite: Overwrite = False, progress: ShownProgress) -> None:
    """Run on a simulated section with an image. Needs no download."""
    with td.ResultsFolder(output, overwrite=overwrite) as folder:
        with progress.stage("simulating"):
            truth = (adata := td.simulate()).obs["true_domain"]
        td.find_domains(adata, truth.nunique(), progress=progress)
        record = folder.write(adata, annotation=truth, progress=progress)
    summary(record, output, progress)


@command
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


def _folder(writing: Writing, inputs: list[Any], key: str = "domain") -> td.ResultsFolder:
    keywords = {name: one for name, one in vars(writing).items() if name != "output"}
    return td.ResultsFolder(writing.output, key=key, inputs=[*filter(None, inputs)], **keywords)


def _freeze() -> None:
    # Triton, which PyTorch loads, would report its frozen objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # A scheduler's stop then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make many objects and no garbage. Searching them, now and at exit, is slow.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="tissuedomains")
