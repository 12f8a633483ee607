"""The commands that start from results."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import tissuedomains as td
from tissuedomains.cli.arguments import (
    Annotation,
    Guidance,
    Outputs,
    Results,
    Writing,
    flag,
    value,
)
from tissuedomains.cli.display import ShownProgress, summary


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
    with writing.folder([*sections, *guidance.files, annotation], key) as folder:
        td.refine(sections, **vars(guidance), key=key, progress=progress)
        record = folder.write(sections, annotation=annotation, progress=progress)
    summary(record, writing.output, progress)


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
    with writing.folder([*sections, annotation], key) as folder:
        td.recut(sections, domains, split=split, key=key)
        record = folder.write(sections, annotation=annotation, progress=progress)
    summary(record, writing.output, progress)


def rename(
    results: Results,
    names: Annotated[Path, Argument(help="A table with the columns domain and name.")],
    *,
    writing: Writing,
    progress: ShownProgress,
) -> None:
    """Name a result's domains, and merge those with one name."""
    key = td.result_key(sections := td.read_results(results))
    with writing.folder([*sections, names], key) as folder:
        td.rename(sections, names, key=key)
        record = folder.write(sections, progress=progress)
    summary(record, writing.output, progress)


def plot(
    results: Results,
    *,
    outputs: Outputs,
    genes: Annotated[
        str | None, value("A,B", "Genes to show, in place of the top markers.")
    ] = None,
    sample: Annotated[list[str] | None, value("NAME", "Draw only this sample.")] = None,
    progress: ShownProgress,
) -> None:
    """Draw a result's figures again, at any size."""
    key = td.result_key(sections := td.read_results(results))
    keywords: dict[str, Any] = outputs.keywords | {"genes": genes, "samples": sample or None}
    files = td.write_figures(sections, outputs.output, key=key, progress=progress, **keywords)
    progress.clear()
    print(*files, sep="\n")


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
