"""The `tissuedomains` command. Numerical libraries load only once a command has work to do."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tissuedomains.cli.display import ShownProgress, summary
from tissuedomains.cli.options import named_values, parse_settings, with_settings
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import IMAGE, NETWORKS, PER_SECTION_SETTINGS, resolve, spread
from tissuedomains.core.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Folder for the results.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the results already in the folder.")
]
LabelsOnly = Annotated[bool, Option("--labels-only", help="Write only the labels and run.json.")]
ANNOTATION = "Labels to score against: a table or GeoJSON. Never used to fit."
FIGURES = "png,pdf"
Figures = Annotated[str, Option(metavar="A,B", help="Formats of the figures: png, pdf, svg.")]
Umap = Annotated[bool, Option("--umap", help="Also draw a UMAP, which is slow to compile.")]
Results = Annotated[Path, Argument(help="A results folder, or its result.h5ad.")]
COORDINATES = "Barcode, x and y, if the input has none."
Annotation = Annotated[Path | None, Option(metavar="FILE", help=ANNOTATION)]
Preset = Annotated[
    str, Option(metavar="default|paper", help="Our settings, or the published method.")
]
CacheFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Where features are cached.", rich_help_panel=NETWORKS)
]
NoCache = Annotated[bool, Option("--no-cache", help="Cache nothing.", rich_help_panel=NETWORKS)]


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


@app.command()
@with_settings
def run(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="A Space Ranger folder, .h5ad file or table of counts."),
    ],
    output: Folder,
    domains: Annotated[str, Option(metavar="N|auto", help="Number of domains.")] = "auto",
    preset: Preset = "default",
    image: Annotated[
        Path | None, Option(metavar="FILE", help="The section's scan.", rich_help_panel=IMAGE)
    ] = None,
    no_image: Annotated[
        bool, Option("--no-image", help="Use no image.", rich_help_panel=IMAGE)
    ] = False,
    modality: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Add a modality from a file, obs:COLUMN or obsm:KEY."),
    ] = None,
    coordinates: Annotated[Path | None, Option(metavar="FILE", help=COORDINATES)] = None,
    annotation: Annotation = None,
    labels_only: LabelsOnly = False,
    figures: Figures = FIGURES,
    umap: Umap = False,
    overwrite: Overwrite = False,
    cache: CacheFolder = None,
    no_cache: NoCache = False,
    **settings: Any,
) -> None:
    """Find the domains of a section, from its molecules and its image."""
    with _reporting() as progress:
        if len(inputs) > 1:
            raise InputError("run takes one section at a time. Run it once for each input.")
        changes = parse_settings(settings) | {
            "use_image": not no_image,
            "cache": not no_cache and (cache or True),
        }
        resolve("run", preset, domains, changes)
        from tissuedomains.cli import jobs

        files = jobs.Files(
            inputs[0], coordinates, image, annotation, named_values(modality or [], "--modality")
        )
        arguments = changes | {"n_domains": domains, "preset": preset}
        record = jobs.run(
            files, jobs.Output(output, overwrite, labels_only, figures, umap), arguments, progress
        )
    print(summary(record, output))


@app.command()
@with_settings
def morphology(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Sections, tables of spots, or slides.")
    ],
    output: Folder,
    regions: Annotated[str, Option(metavar="N|auto", help="Number of regions.")] = "auto",
    preset: Preset = "default",
    image: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Each input's scan.", rich_help_panel=IMAGE)
    ] = None,
    coordinates: Annotated[list[Path] | None, Option(metavar="FILE", help=COORDINATES)] = None,
    annotation: Annotated[list[Path] | None, Option(metavar="FILE", help=ANNOTATION)] = None,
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
    labels_only: LabelsOnly = False,
    figures: Figures = FIGURES,
    umap: Umap = False,
    overwrite: Overwrite = False,
    cache: CacheFolder = None,
    no_cache: NoCache = False,
    **settings: Any,
) -> None:
    """Find regions from H&E alone, and link them to genes where there are counts."""
    with _reporting() as progress:
        changes = parse_settings(settings) | {"cache": not no_cache and (cache or True)}
        resolve("morphology", preset, regions, changes | dict.fromkeys(PER_SECTION_SETTINGS))
        given = {"--coordinates": coordinates, "--image": image, "--annotation": annotation}
        each = zip(inputs, *(spread(*pair, len(inputs)) for pair in given.items()), strict=True)
        from tissuedomains.cli import jobs, morphology_job

        record = morphology_job.morphology(
            [jobs.Files(*paths) for paths in each],
            jobs.Output(output, overwrite, labels_only, figures, umap),
            changes | {"n_regions": regions, "preset": preset},
            morphology_job.Extras(
                named_values(merge_label or [], "--merge-label"), drop_label or [], compare
            ),
            progress,
        )
    print(summary(record, output))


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
        from tissuedomains.cli import jobs

        arguments = {"n_domains": domains, "split": split}
        record = jobs.recut(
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
    """Name a result's domains, merge those with one name, and write every output again."""
    with _reporting() as progress:
        from tissuedomains.cli import jobs

        record = jobs.rename(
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
    """Score label files against each other: ARI, NMI, Dice and silhouette, as CSV."""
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
        _fail("The job ran out of memory. Use a larger machine, or a part of the section.")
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
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="tissuedomains")
