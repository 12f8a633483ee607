"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tissuedomains.core.settings import COHORT, IMAGE

FIGURES = "png,pdf"
ANNOTATION = "Labels to score against: a table or GeoJSON. Never used to fit."

Inputs = Annotated[
    list[Path],
    Argument(
        metavar="INPUT...",
        help="A platform's output, an .h5ad file, a table of counts, or a sample sheet.",
    ),
]
Results = Annotated[Path, Argument(help="A results folder, or its result.h5ad.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results in the folder.")]
LabelsOnly = Annotated[bool, Option("--labels-only", help="Write only the labels and run.json.")]
Figures = Annotated[str, Option(metavar="A,B", help="Formats of the figures: png, pdf, svg.")]
Umap = Annotated[bool, Option("--umap", help="Also draw a UMAP, which is slow to compile.")]
Preset = Annotated[str, Option(metavar="default|paper", help="Ours, or the published method.")]
Images = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Each input's scan.", rich_help_panel=IMAGE)
]
NoImage = Annotated[bool, Option("--no-image", help="Use no image.", rich_help_panel=IMAGE)]
Modalities = Annotated[
    list[str] | None,
    Option(metavar="NAME=FILE", help="Add a modality from a file, obs:COLUMN or obsm:KEY."),
]
Coordinates = Annotated[
    list[Path] | None, Option(metavar="FILE", help="Barcode, x and y, if the input has none.")
]
Annotation = Annotated[Path | None, Option(metavar="FILE", help=ANNOTATION)]
Annotations = Annotated[list[Path] | None, Option(metavar="FILE", help=ANNOTATION)]
BinSize = Annotated[
    str | None,
    Option(metavar="MICRONS|cells", help="Sum counts into squares, or take Visium HD's cells."),
]
CacheFolder = Annotated[Path | None, Option(metavar="DIR", help="Where costly results are kept.")]
NoCache = Annotated[bool, Option("--no-cache", help="Cache nothing.")]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Work on the sections through Dask.", rich_help_panel=COHORT),
]
