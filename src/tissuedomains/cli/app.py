"""The `tissuedomains` command. Numerical libraries load only once a command has work to do."""

import atexit
import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tissuedomains.cli.arguments import (
    FIGURES,
    Annotation,
    Annotations,
    BinSize,
    CacheFolder,
    Coordinates,
    Figures,
    Folder,
    Images,
    Inputs,
    LabelsOnly,
    Modalities,
    NoCache,
    NoImage,
    Overwrite,
    Preset,
    Results,
    Scheduler,
    Umap,
)
from tissuedomains.cli.display import ShownProgress, summary
from tissuedomains.cli.options import (
    Grouped,
    named_lists,
    named_values,
    parse_settings,
    with_settings,
)
from tissuedomains.core.errors import InputError
from tissuedomains.core.memory import COARSER_BINS
from tissuedomains.core.settings import PER_SECTION_SETTINGS, resolve
from tissuedomains.core.version import __version__

OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tissuedomains {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find a tissue's spatial domains from its counts, coordinates and microscope image."""


@app.command(cls=Grouped)
@with_settings
def run(
    inputs: Inputs,
    output: Folder,
    domains: Annotated[str, Option(metavar="N|auto", help="Number of domains.")] = "auto",
    preset: Preset = "default",
    image: Images = None,
    no_image: NoImage = False,
    modality: Modalities = None,
    coordinates: Coordinates = None,
    annotation: Annotations = None,
    bin_size: BinSize = None,
    labels_only: LabelsOnly = False,
    figures: Figures = FIGURES,
    umap: Umap = False,
    overwrite: Overwrite = False,
    cache: CacheFolder = None,
    no_cache: NoCache = False,
    scheduler: Scheduler = None,
    **settings: Any,
) -> None:
    """Find the domains of a section or a cohort."""
    with _reporting() as progress:
        changes = _changes(settings, cache, no_cache) | {"use_image": not no_image}
        resolve("run", preset, domains, changes | dict.fromkeys(PER_SECTION_SETTINGS))
        from tissuedomains.cli import jobs
        from tissuedomains.cli.inputs import Request

        files = {"coordinates": coordinates, "image": image, "annotation": annotation}
        request = Request(inputs, files, named_lists(modality), bin_size, changes, scheduler)
        place = jobs.Output(output, overwrite, labels_only, figures, umap)
        record = jobs.run(request, preset, domains, place, progress)
    print(summary(record, output))


@app.command(cls=Grouped)
@with_settings
def predict(
    model: Annotated[Path, Argument(help="A results folder of run, or its model.safetensors.")],
    inputs: Inputs,
    output: Folder,
    image: Images = None,
    no_image: NoImage = False,
    modality: Modalities = None,
    coordinates: Coordinates = None,
    annotation: Annotations = None,
    bin_size: BinSize = None,
    labels_only: LabelsOnly = False,
    figures: Figures = FIGURES,
    umap: Umap = False,
    overwrite: Overwrite = False,
    cache: CacheFolder = None,
    no_cache: NoCache = False,
    scheduler: Scheduler = None,
    **settings: Any,
) -> None:
    """Label new sections with a saved model's domains."""
    with _reporting() as progress:
        changes = _changes(settings, cache, no_cache) | {"use_image": not no_image}
        from tissuedomains.cli import jobs
        from tissuedomains.cli.inputs import Request

        files = {"coordinates": coordinates, "image": image, "annotation": annotation}
        request = Request(inputs, files, named_lists(modality), bin_size, changes, scheduler)
        place = jobs.Output(output, overwrite, labels_only, figures, umap)
        record = jobs.predict(model, request, place, progress)
    print(summary(record, output))


@app.command(cls=Grouped)
@with_settings
def morphology(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Sections, tables of spots, slides, or a sample sheet."),
    ],
    output: Folder,
    regions: Annotated[str, Option(metavar="N|auto", help="Number of regions.")] = "auto",
    preset: Preset = "default",
    image: Images = None,
    coordinates: Coordinates = None,
    annotation: Annotations = None,
    merge_label: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Count one annotation label as another.")
    ] = None,
    drop_label: Annotated[
        list[str] | None,
        Option(metavar="LABEL", help="Leave an annotation label out of the scores."),
    ] = None,
    compare: Annotated[
        bool, Option("--compare", help="Also try each network and clustering alone.")
    ] = False,
    bin_size: BinSize = None,
    labels_only: LabelsOnly = False,
    figures: Figures = FIGURES,
    umap: Umap = False,
    overwrite: Overwrite = False,
    cache: CacheFolder = None,
    no_cache: NoCache = False,
    scheduler: Scheduler = None,
    **settings: Any,
) -> None:
    """Find regions from H&E alone, and link them to genes."""
    with _reporting() as progress:
        changes = _changes(settings, cache, no_cache)
        resolve("morphology", preset, regions, changes | dict.fromkeys(PER_SECTION_SETTINGS))
        from tissuedomains.cli import jobs, morphology_job
        from tissuedomains.cli.inputs import Request

        files = {"coordinates": coordinates, "image": image, "annotation": annotation}
        merges = named_values(merge_label or [], "--merge-label")
        record = morphology_job.morphology(
            Request(inputs, files, {}, bin_size, changes, scheduler),
            preset,
            regions,
            jobs.Output(output, overwrite, labels_only, figures, umap),
            morphology_job.Extras(merges, drop_label or [], compare),
            progress,
        )
    print(summary(record, output))


def _changes(settings: dict[str, Any], cache: Path | None, no_cache: bool) -> dict[str, Any]:
    return parse_settings(settings) | {"cache": not no_cache and (cache or True)}


@app.command()
def recut(
    results: Results,
    output: Folder,
    domains: Annotated[int | None, Option(metavar="N", help="New number of domains.")] = None,
    split: Annotated[
        str | None, Option(metavar="DOMAIN", help="One domain to divide in two.")
    ] = None,
    annotation: Annotation = None,
    labels_only: LabelsOnly = False,
    figures: Figures = FIGURES,
    umap: Umap = False,
    overwrite: Overwrite = False,
) -> None:
    """Merge or divide a result's domains, without fitting again."""
    with _reporting() as progress:
        from tissuedomains.cli import jobs, stored_jobs

        arguments = {"n_domains": domains, "split": split}
        record = stored_jobs.recut(
            results,
            annotation,
            jobs.Output(output, overwrite, labels_only, figures, umap),
            arguments,
            progress,
        )
    print(summary(record, output))


@app.command()
def rename(
    results: Results,
    names: Annotated[Path, Argument(help="A table with the columns domain and name.")],
    output: Folder,
    figures: Figures = FIGURES,
    umap: Umap = False,
    overwrite: Overwrite = False,
) -> None:
    """Name a result's domains, and merge those with one name."""
    with _reporting() as progress:
        from tissuedomains.cli import jobs, stored_jobs

        record = stored_jobs.rename(
            results, names, jobs.Output(output, overwrite, False, figures, umap), progress
        )
    print(summary(record, output))


@app.command()
def compare(
    labels: Annotated[
        list[Path], Argument(help="Tables of barcode and label, or results folders.")
    ],
    annotation: Annotated[
        Path | None, Option(metavar="FILE", help="Score each against this, and not in pairs.")
    ] = None,
    embedding: Annotated[
        Path | None,
        Option(metavar="FILE", help="An .h5ad for the silhouette, if not the first's own."),
    ] = None,
) -> None:
    """Score label files: ARI, NMI, Dice and silhouette, as CSV."""
    with _reporting():
        from tissuedomains.cli import compare_job
        from tissuedomains.outputs.tables import write_csv

        write_csv(compare_job.compare(labels, annotation, embedding), sys.stdout, "%.4f")


@app.command()
def demo(output: Folder, overwrite: Overwrite = False) -> None:
    """Run on a simulated section with an image. Needs no download."""
    with _reporting() as progress:
        from tissuedomains.cli import jobs

        record = jobs.demo(jobs.Output(output, overwrite, figures=FIGURES), progress)
    print(summary(record, output))


@app.command()
def cortex(
    data: Annotated[Path, Argument(help="Where the downloads are kept.")],
    output: Folder,
    preset: Annotated[
        list[str] | None, Option(metavar="default|paper", help="Only this preset, not both.")
    ] = None,
    small_images: Annotated[
        bool, Option("--small-images", help="Use the 2,000-pixel pictures, not the full scans.")
    ] = False,
    mirror: Annotated[
        str | None, Option(metavar="URL", help="One server that has both sites' files.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Download twelve cortex sections, and run Proust's benchmark."""
    with _reporting() as progress:
        from tissuedomains.cli import cortex_job

        choices = cortex_job.Choices(preset or ["paper", "default"], small_images, mirror)
        scores = cortex_job.benchmark(data, output, overwrite, choices, progress)
    print(f"{scores.round(3).to_string()}\nResults are in {output}")


@contextmanager
def _reporting() -> Iterator[ShownProgress]:
    """Turn a failure that the user can act on into a message and exit status 1."""
    progress = ShownProgress()
    try:
        try:
            yield progress
        finally:
            progress.clear()
    except MemoryError:
        _fail(f"The job ran out of memory. {COARSER_BINS}")
    except OSError as error:
        _fail(f"{error}. Check the path, its permissions and the free disk space.")
    except InputError as error:
        _fail(str(error))


def _fail(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    raise typer.Exit(1)


def main() -> None:
    # A scheduler's stop then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if not any(word.startswith("--scheduler") for word in sys.argv):
        # anndata imports Dask if it can, which takes a third of a second.
        sys.modules["dask"] = None  # type: ignore[assignment]
    # Imports make many objects and no garbage. Searching them, now and at exit, is slow.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="tissuedomains")
