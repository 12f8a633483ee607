"""Writing a results folder from labelled sections, and opening one again."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.api.results import copy_result, record_of, stored_sample_key
from tissuedomains.cohort.design import design_columns
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import Sections, as_list, bare, listed, parts_of, shallow
from tissuedomains.core import keys
from tissuedomains.core.cache import Cache
from tissuedomains.core.errors import InputError, require_extra
from tissuedomains.core.keys import LABELS, RESULT_FILE, ResultKeys
from tissuedomains.core.options import File
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.core.settings import restored
from tissuedomains.methods.model_file import MODEL_FILE
from tissuedomains.outputs.folder import results_folder
from tissuedomains.outputs.run import Run, main_files, write_labels, write_record
from tissuedomains.readers import samples, spots
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.outlines import scan_matrix
from tissuedomains.readers.section import sample_name

FIGURE_FORMATS = ("png", "pdf", "svg")
type Comparison = tuple[pd.DataFrame, pd.DataFrame]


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
        figures: str | Sequence[str] = "png,pdf",
        umap: bool = False,
        overwrite: bool = False,
    ) -> None:
        listing = figures.split(",") if isinstance(figures, str) else figures
        self._formats = list(dict.fromkeys(one.strip().lower() for one in listing))
        if not self._formats or not set(self._formats) <= set(FIGURE_FORMATS):
            raise InputError(
                f"--figures takes some of {', '.join(FIGURE_FORMATS)}, not {figures!r}."
            )
        if umap:
            require_extra("umap", "--umap")
        self._key, self._labels_only, self._umap = ResultKeys(key), labels_only, umap
        named = [one.inputs.values() if isinstance(one, Section) else [one] for one in inputs]
        self._staging = results_folder(
            Path(folder).expanduser(),
            main_files(key, labels_only),
            inputs=[Path(path) for paths in named for path in paths],
            overwrite=overwrite,
        )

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
        comparisons: Sequence[Comparison] = (),
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """Returns what `run.json` holds. `comparisons` are each section's `compare_regions`."""
        key, progress = self._key, progress or WarningProgress()
        sections = [_annotated(one, annotation, key) for one in _sections(adata, key)]
        labelled = [one for one in sections if one.adata.obs[key.label].notna().any()]
        if not labelled:
            raise InputError(f"No spot has a {key.label}, so there is nothing to write.")
        record, settings = record_of(labelled[0].adata, key), labelled[0].settings
        run = Run(
            _task(record),
            self._place,
            key,
            labelled,
            self._formats,
            self._umap,
            Cache.chosen(len(labelled) > 1 and settings.cache),
            [one for one in sections if one not in labelled],
        )
        with own_threads(settings.threads):
            extra = {} if self._labels_only else _write_details(run, comparisons, progress)
            with progress.stage("writing"):
                write_labels(run)
        if keys.MODEL in record and not self._labels_only:
            run.path(MODEL_FILE).write_bytes(record[keys.MODEL].data)
        return write_record(run, progress, extra)


def write_results(
    adata: Sections,
    folder: File,
    *,
    key: str = "domain",
    annotation: File | pd.Series | None = None,
    labels_only: bool = False,
    figures: str | Sequence[str] = "png,pdf",
    umap: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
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
    figures
        Their formats: some of png, pdf and svg.
    overwrite
        Replace the results in the folder. Other files in it are never touched.
    """
    with ResultsFolder(
        folder,
        key=key,
        inputs=[one for one in listed(adata) if isinstance(one, Section)],
        labels_only=labels_only,
        figures=figures,
        umap=umap,
        overwrite=overwrite,
    ) as results:
        return results.write(adata, annotation=annotation, progress=progress)


def _write_details(
    run: Run, comparisons: Sequence[Comparison], progress: Progress
) -> dict[str, Any]:
    from tissuedomains.outputs.details import write_details
    from tissuedomains.outputs.morphology import with_counts, write_comparison, write_morphology

    extra = {}
    for sample, comparison in zip(run.samples, comparisons, strict=False):
        write_comparison(run, sample, *comparison)
    if run.task == "morphology":
        extra = write_morphology(run := with_counts(run), progress)
    write_details(run, progress)
    return extra


def _task(record: dict[str, Any]) -> str:
    return "morphology" if "region_clustering" in record["settings"] else "run"


def _sections(data: Sections, key: ResultKeys) -> list[Section]:
    """The outputs add fields, so a caller's AnnData stands behind a shallow copy."""
    given, owners = listed(data), as_list(data)
    for owner in owners:
        record_of(owner, key)

    def own_copy(owner: AnnData, rows: Any) -> AnnData:
        adata = shallow(owner) if rows is None else samples.copied(owner, rows)
        record = {name: one for name, one in adata.uns[key.label].items() if name != "sample_key"}
        adata.uns[key.label] = (
            record | {"image": dict(record["image"])} if "image" in record else record
        )
        return adata

    parts = parts_of(data, lambda one: stored_sample_key(one, key.label))
    return [
        given[part.owner]
        if isinstance(given[part.owner], Section)
        else _stored(
            part.name, partial(own_copy, owners[part.owner], part.rows), key, {}, len(parts)
        )
        for part in parts
    ]


def _stored(name: str, load: Any, key: ResultKeys, inputs: dict[str, str], count: int) -> Section:
    """One of several keeps only its result in memory."""
    adata = light = load()
    record = record_of(adata, key)
    settings = restored(record["settings"], _task(record))
    facts = samples.facts(adata.obs, design_columns(settings))
    if count > 1:
        copy_result(adata, light := bare(adata), key)
    else:
        load = lambda: light  # noqa: E731
    reference = adata.obs.get(key.annotation)
    return Section(
        name, load, inputs=inputs, settings=settings, adata=light, reference=reference, facts=facts
    )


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


def read_results(source: File) -> list[Section]:
    """The sections of a results folder, or of one result.h5ad, with their model.

    Each has its result in `adata`, and `load()` gives it with its counts. Give the list to
    `recut`, `rename`, `refine` and `write_results`.
    """
    source = Path(source).expanduser()
    numbered = source.glob("result-[0-9]*-*.h5ad")
    paths = sorted(numbered, key=lambda path: path.name.split("-")[1].zfill(9))
    paths, sections = paths or [source / RESULT_FILE if source.is_dir() else source], []
    model = np.fromfile(source / MODEL_FILE, np.uint8) if (source / MODEL_FILE).is_file() else None
    for path in paths:
        adata = read_anndata(path)
        key = ResultKeys(result_key(adata))
        if samples.rows_by_sample(adata, stored_sample_key(adata, key.label) or samples.NO_COLUMN):
            return _sections(adata, key)
        name = record_of(adata, key).get("sample", sample_name(path))
        section = _stored(name, lambda adata=adata: adata, key, {"input": str(path)}, len(paths))
        section.adata.uns[key.label] |= {} if model is None else {keys.MODEL: model}
        sections.append(
            replace(section, load=partial(read_anndata, path)) if len(paths) > 1 else section
        )
    return sections


def result_key(adata: Sections) -> str:
    """The label of the result that a folder was written for: `domain` or `region`, as a rule."""
    records = keys.records(as_list(adata)[0].uns)
    written = [label for label, record in records.items() if "sample" in record]
    return next(iter(written or records.keys() & LABELS.values() or records), LABELS["run"])
