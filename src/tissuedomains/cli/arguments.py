"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

FIGURES = "png,pdf"
ANNOTATION = "Labels to score against: a table or GeoJSON. Never used to fit."
INPUT, OUTPUTS, IMAGE, WORK = "Input", "More outputs", "Image", "How it runs"


def flag(name: str, text: str, group: str | None = None) -> object:
    return Option(name, help=text, rich_help_panel=group)


def value(kind: str, text: str, group: str | None = None) -> object:
    return Option(metavar=kind, help=text, rich_help_panel=group)


Inputs = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...",
        help="A platform's output, an .h5ad file, a table of counts, or a sample sheet.",
    ),
]
Results = Annotated[Path, Argument(help="A results folder, or its result.h5ad.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Folder for the results.")]
Overwrite = Annotated[bool, flag("--overwrite", "Replace the results in the folder.")]
LabelsOnly = Annotated[bool, flag("--labels-only", "Write only the labels and run.json.")]
Preset = Annotated[str, value("default|paper", "Our own method, or the published one.")]
Annotation = Annotated[Path | None, value("FILE", ANNOTATION)]
