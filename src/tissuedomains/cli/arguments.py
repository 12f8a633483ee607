"""The arguments that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tissuedomains as td

ANNOTATION = "Labels to score against: a table or GeoJSON. Never used to fit."
INPUT, IMAGE, WORK, FINDINGS, FIGURES = "Input", "Image", "How it runs", "Gradients", "Figures"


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
Preset = Annotated[str, value("default|paper", "Our own method, or the published one.")]
Annotation = Annotated[Path | None, value("FILE", ANNOTATION)]


@dataclass(frozen=True)
class Reading:
    """What the command line says about its inputs."""

    image: Annotated[list[Path] | None, value("FILE", "Each input's scan.")] = None
    annotation: Annotated[list[Path] | None, value("FILE", ANNOTATION)] = None
    coordinates: Annotated[
        list[Path] | None, value("FILE", "Barcode, x and y, if the input has none.", INPUT)
    ] = None
    bin_size: Annotated[
        str | None,
        value("MICRONS|cells", "Sum counts into squares, or take Visium HD's cells.", INPUT),
    ] = None
    settings: Annotated[
        Path | None, value("FILE", "Settings in TOML, named as in Python.", WORK)
    ] = None
    cache: Annotated[Path | None, value("DIR", "Where costly results are kept.", WORK)] = None
    no_cache: Annotated[bool, flag("--no-cache", "Cache nothing.", WORK)] = False
    scheduler: Annotated[
        str | None, value("ADDRESS", "Work on the sections through Dask.", WORK)
    ] = None


@dataclass(frozen=True)
class Molecules:
    no_image: Annotated[bool, flag("--no-image", "Use no image.", IMAGE)] = False
    modality: Annotated[
        list[str] | None,
        value("NAME=FILE", "Add a modality from a file, obs:COLUMN or obsm:KEY.", INPUT),
    ] = None


@dataclass(frozen=True)
class Guidance:
    marks: Annotated[
        list[Path] | None,
        value("FILE", "Named spots that steer the domains: a table, or QuPath's outlines."),
    ] = None
    markers: Annotated[Path | None, value("FILE", "Genes that mark each name: a table or GMT.")] = (
        None
    )

    @property
    def files(self) -> list[Path]:
        return [*(self.marks or ()), *filter(None, [self.markers])]


@dataclass(frozen=True)
class Outputs:
    """What it says about the results. The fields are keywords of `td.write_results`."""

    output: Folder
    overwrite: Overwrite = False
    cell_types: Annotated[
        str | None, value("FILE|COLUMN", "Cell types or their proportions, for each domain's mix.")
    ] = None
    signatures: Annotated[
        Path | None, value("FILE", "Gene sets to score in each domain, and to name it by.")
    ] = None
    border: Annotated[
        str | None, value("A,B", "Follow genes across the border of these domains.", FINDINGS)
    ] = None
    against: Annotated[
        str | None, value("A,B", "The domains outside that border, if not all others.", FINDINGS)
    ] = None
    layers: Annotated[
        str | None, value("all|A,B", "Follow genes through these domains as layers.", FINDINGS)
    ] = None
    figures: Annotated[str, value("A,B", "Their formats: png, pdf, svg.", FIGURES)] = "png"
    plots: Annotated[
        str | None, value("all|none|A,B", "Those to draw, in place of the usual ones.", FIGURES)
    ] = None
    umap: Annotated[bool, flag("--umap", "Also a UMAP. Needs the umap extra.", FIGURES)] = False
    sample_figures: Annotated[
        bool, flag("--sample-figures", "Draw each sample of a cohort too.", FIGURES)
    ] = False
    palette: Annotated[
        str | None, value("NAME|A,B", "A colour map, colours, or DOMAIN=COLOUR pairs.", FIGURES)
    ] = None
    figure_width: Annotated[float | None, value("MM", "Their width.", FIGURES)] = None
    figure_height: Annotated[float | None, value("MM", "Their height.", FIGURES)] = None
    dpi: Annotated[float | None, value("X", "Their resolution.", FIGURES)] = None
    crop: Annotated[
        str | None, value("X0,Y0,X1,Y1", "The part that maps show, in coordinates.", FIGURES)
    ] = None

    @property
    def keywords(self) -> dict[str, Any]:
        return {name: one for name, one in vars(self).items() if name != "output"}


@dataclass(frozen=True)
class Writing(Outputs):
    labels_only: Annotated[bool, flag("--labels-only", "Write only the labels and run.json.")] = (
        False
    )

    def folder(self, inputs: list[Any], key: str = "domain") -> td.ResultsFolder:
        return td.ResultsFolder(
            self.output, key=key, inputs=[*filter(None, inputs)], **self.keywords
        )
