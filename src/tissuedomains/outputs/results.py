"""Writing a results folder from labelled sections."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import pandas as pd
from anndata import AnnData

from tissuedomains.api.results import record_of
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import Sections, listed, shallow
from tissuedomains.core import keys
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.options import File
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.methods.model_file import MODEL_FILE
from tissuedomains.outputs.folder import RECORD, recorded_files, results_folder
from tissuedomains.outputs.request import Names, Outputs, Request, listing
from tissuedomains.outputs.run import (
    EXPORTS,
    FIGURES,
    FOLDER_FORMAT,
    TABLES,
    Run,
    main_files,
    seal,
    versions,
    write_labels,
    write_record,
)
from tissuedomains.outputs.stored import sections_of, task_of
from tissuedomains.plotting.colours import colours_of, label_names
from tissuedomains.readers import spots
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.outlines import scan_matrix


class ResultsFolder(AbstractContextManager["ResultsFolder"]):
    """A folder that is claimed before the work, and changes only if the `with` block ends well.

    `inputs` are files or sections that must not be replaced. The other arguments are those of
    `write_results`.
    """

    def __init__(
        self,
        folder: File,
        *,
        key: str = "domain",
        inputs: Sequence[File | Section] = (),
        labels_only: bool = False,
        overwrite: bool = False,
        **outputs: Unpack[Outputs],
    ) -> None:
        self._request = Request.of(outputs, labels_only)
        self._key, self._labels_only = ResultKeys(key), labels_only
        names = main_files(key)[:2]
        if not labels_only:
            # The last ones show whether the subfolders can be made.
            inside = (f"{one}/{RECORD}" for one in (TABLES, FIGURES, EXPORTS))
            names = [*main_files(key), *inside]
        self._staging = _claimed(folder, names, [*inputs, *self._request.files], overwrite)

    def __enter__(self) -> Self:
        self._place = self._staging.__enter__()
        return self

    def __exit__(self, *error: Any) -> bool | None:
        return self._staging.__exit__(*error)

    def write(
        self,
        adata: Sections,
        *,
        annotation: File | pd.Series | None = None,
        comparisons: Sequence[tuple[pd.DataFrame, pd.DataFrame]] = (),
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Returns what `run.json` holds. `comparisons` are each section's `compare_regions`."""
        key, progress, extra = self._key, progress or WarningProgress(), {}
        sections = [_annotated(one, annotation, key) for one in sections_of(adata, key)]
        run = _run(sections, self._place, key, self._request)
        with own_threads(run.samples[0].settings.threads):
            with progress.stage("writing"):
                write_labels(run)
            if not self._labels_only:
                from tissuedomains.outputs.details import write_details

                extra = write_details(run := _own(run), comparisons, progress)
                if keys.MODEL in run.record:
                    run.path(MODEL_FILE).write_bytes(run.record[keys.MODEL].data)
        return write_record(run, progress, extra)


def write_results(
    adata: Sections,
    folder: File,
    *,
    key: str = "domain",
    annotation: File | pd.Series | None = None,
    labels_only: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
    **outputs: Unpack[Outputs],
) -> dict[str, Any]:
    """Write the folder that the command writes, and return what its `run.json` holds.

    Parameters
    ----------
    adata
        One labelled section, or those of a cohort. They are left as they are.
    annotation
        Labels to score against: a column of `obs`, a Series by barcode, a table or GeoJSON.
    labels_only
        Write only the labels and `run.json`.
    overwrite
        Replace the results in the folder. Other files in it are never touched.
    cell_types, signatures
        As for `composition` and `score_signatures`. The written result keeps them.
    border, against, layers
        As for `find_gradients`.
    figures
        Their formats: some of png (the default), pdf and svg.
    plots, umap
        The figures to draw, by name, or "all" or "none"; and whether to add a UMAP.
    sample_figures
        Draw each sample of a cohort too.
    genes
        Those that the figures show, in place of the top markers.
    palette, figure_width, figure_height, dpi, crop
        As for `td.pl.domains`. The palette also colours the report and the exports.
    """
    inputs = [*_files_of(adata), *([annotation] if isinstance(annotation, str | PathLike) else [])]
    with ResultsFolder(
        folder, key=key, inputs=inputs, labels_only=labels_only, overwrite=overwrite, **outputs
    ) as results:
        return results.write(adata, annotation=annotation, progress=progress)


def write_figures(
    adata: Sections,
    folder: File,
    *,
    key: str = "domain",
    samples: Names | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **outputs: Unpack[Outputs],
) -> list[Path]:
    """Draw the figures of `write_results` into a folder of their own, and return their files.

    `samples` names those of a cohort to draw. The other arguments are those of `write_results`.
    """
    from tissuedomains.outputs.redrawing import draw_again

    request, progress, folder = (
        Request.of(outputs),
        progress or WarningProgress(),
        Path(folder).expanduser(),
    )
    if {*main_files(key)} & {*recorded_files(folder)} - {RECORD}:
        raise InputError(f"{folder} holds a run's results. Give the figures a folder of their own.")
    sections = sections_of(adata, ResultKeys(key))
    names = [one.name for one in sections]
    wanted = names if samples is None else [samples] if samples in names else listing(samples)
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(
            f"There is no sample {examples(unknown)}. There are {examples(names, 12)}."
        )
    chosen = [sections[names.index(name)] for name in wanted]
    with _claimed(folder, [RECORD], [*_files_of(adata), *request.files], overwrite) as place:
        run = replace(_own(_run(chosen, place, ResultKeys(key), request)), figures_only=True)
        with own_threads(run.samples[0].settings.threads):
            draw_again(run, progress)
        about = {"format_version": FOLDER_FORMAT, "command": "plot", "versions": versions()}
        record = seal(place, about | {"simulated": run.is_simulated}, progress)
    return [folder / name for name in record["files"]]


def _files_of(adata: Sections) -> list[Section]:
    return [one for one in listed(adata) if isinstance(one, Section)]


def _claimed(
    folder: File, names: Sequence[str], inputs: Sequence[File | Section], overwrite: bool
) -> AbstractContextManager[Path]:
    named = [one.inputs.values() if isinstance(one, Section) else [one] for one in inputs]
    paths = [Path(path).expanduser() for own in named for path in own]
    return results_folder(Path(folder).expanduser(), names, inputs=paths, overwrite=overwrite)


def _run(sections: Sequence[Section], place: Path, key: ResultKeys, request: Request) -> Run:
    labelled = [one for one in sections if one.adata.obs[key.label].notna().any()]
    if not labelled:
        raise InputError(f"No spot has a {key.label}, so there is nothing to write.")
    task = task_of(record_of(labelled[0].adata, key))
    return Run(
        task, place, key, labelled, request, [one for one in sections if one not in labelled]
    )


def _own(run: Run) -> Run:
    """With copies that the outputs may add to, and each domain's colour."""
    label = run.key.label
    colours = colours_of(run.samples, label, run.request.palette)

    def copy(section: Section) -> Section:
        adata = shallow(section.adata)
        adata.uns[label] = dict(adata.uns[label])
        adata.uns[f"{label}_colors"] = [colours[name] for name in label_names(adata, label)]

        def load() -> AnnData:
            return adata if (loaded := section.load()) is section.adata else shallow(loaded)

        return replace(section, adata=adata, load=load)

    return replace(run, samples=[copy(one) for one in run.samples])


def _annotated(section: Section, annotation: Any, key: ResultKeys) -> Section:
    if annotation is None:
        return section
    adata, inputs = section.adata, section.inputs
    if isinstance(annotation, pd.Series):
        return replace(section, reference=annotation.reindex(adata.obs_names))
    if isinstance(annotation, str) and annotation in (obs := section.load().obs):
        return replace(section, reference=obs[annotation])
    path, places = Path(annotation).expanduser(), spots.coordinates(adata)
    reference = read_annotation(
        path, adata.obs_names, places, section.name, scan_matrix(adata, key.label)
    )
    return replace(section, reference=reference, inputs={**inputs, "annotation": str(path)})
