"""Labelled sections as the outputs need them: from a caller's AnnData, or from a results folder."""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from tissuedomains.api.results import copy_result, record_of, stored_sample_key
from tissuedomains.cohort.design import design_columns
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import Sections, as_list, bare, listed, parts_of, shallow
from tissuedomains.core import keys
from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError, reading
from tissuedomains.core.keys import LABELS, RESULT_FILE, ResultKeys
from tissuedomains.core.options import File
from tissuedomains.core.settings import restored
from tissuedomains.methods.model_file import MODEL_FILE
from tissuedomains.outputs.folder import RECORD, recorded_files
from tissuedomains.outputs.run import FOLDER_FORMAT
from tissuedomains.readers import samples
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.section import sample_name

# A cohort's sections, as format 2 keeps them and as format 1 did.
NUMBERED = re.compile(r"samples/(\d+)-[^/]*/result\.h5ad|result-(\d+)-[^/]*\.h5ad")


def task_of(record: dict[str, Any]) -> str:
    return "morphology" if "region_clustering" in record["settings"] else "run"


def sections_of(data: Sections, key: ResultKeys) -> list[Section]:
    """The outputs add fields, so a caller's AnnData stands behind a shallow copy."""
    given, owners = listed(data), as_list(data)
    for owner in owners:
        record_of(owner, key)

    def own_copy(owner: AnnData, rows: Any) -> AnnData:
        adata = shallow(owner) if rows is None else _rows_of(owner, rows, key)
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


def _rows_of(owner: AnnData, rows: Ints, key: ResultKeys) -> AnnData:
    """With the domains, and their colours, that these spots lack: anndata would drop them."""
    adata = samples.copied(owner, rows)
    for name in owner.obs.columns.intersection(key.columns):
        adata.obs[name] = owner.obs[name].array[rows]
    if (colours := f"{key.label}_colors") in owner.uns:
        adata.uns[colours] = owner.uns[colours]
    return adata


def _stored(name: str, load: Any, key: ResultKeys, inputs: dict[str, str], count: int) -> Section:
    """One of several keeps only its result in memory."""
    adata = light = load()
    record = record_of(adata, key)
    settings = restored(record["settings"], task_of(record))
    facts = samples.facts(adata.obs, design_columns(settings))
    if count > 1:
        copy_result(adata, light := bare(adata), key)
        if (colours := f"{key.label}_colors") in adata.uns:
            light.uns[colours] = adata.uns[colours]
    else:
        load = lambda: light  # noqa: E731
    reference = adata.obs.get(key.annotation)
    return Section(
        name, load, inputs=inputs, settings=settings, adata=light, reference=reference, facts=facts
    )


def read_results(source: File) -> list[Section]:
    """The sections of a results folder, or of one result.h5ad, with their model.

    Each has its result in `adata`, and `load()` gives it with its counts. Give the list to
    `recut`, `rename`, `refine` and `write_results`.
    """
    source = Path(source).expanduser()
    paths, sections = _result_files(source) if source.is_dir() else [source], []
    model = np.fromfile(source / MODEL_FILE, np.uint8) if (source / MODEL_FILE).is_file() else None
    for path in paths:
        adata = _read(path)
        key = ResultKeys(result_key(adata))
        if samples.rows_by_sample(adata, stored_sample_key(adata, key.label) or samples.NO_COLUMN):
            return sections_of(adata, key)
        name = record_of(adata, key).get("sample", sample_name(path))
        section = _stored(name, lambda adata=adata: adata, key, {"input": str(path)}, len(paths))
        section.adata.uns[key.label] |= {} if model is None else {keys.MODEL: model}
        sections.append(replace(section, load=partial(_read, path)) if len(paths) > 1 else section)
    return sections


def _read(path: Path) -> AnnData:
    """A result of format 1 gains the names and sizes by which its labels are known for ours."""
    adata = read_anndata(path)
    for label, record in keys.records(adata.uns).items():
        if "sample" in record and "sizes" not in record and label in adata.obs:
            sizes = adata.obs[label].value_counts(sort=False)
            record |= {"names": sizes.index.astype(str).tolist(), "sizes": sizes.to_numpy()}
    return adata


def _result_files(folder: Path) -> list[Path]:
    """Those that `run.json` lists, since users keep files of their own beside them."""
    if names := recorded_files(folder):
        with reading(folder / RECORD, "a run's record"):
            is_newer = json.loads((folder / RECORD).read_bytes())["format_version"] > FOLDER_FORMAT
        if is_newer:
            raise InputError(
                f"A newer release of tissuedomains wrote {folder}. Upgrade to open it."
            )
    else:
        names = [path.relative_to(folder).as_posix() for path in folder.glob("samples/*/*.h5ad")]
        names += [path.name for path in folder.glob("*.h5ad")]
    found = filter(None, map(NUMBERED.fullmatch, names))
    ordered = sorted(found, key=lambda match: int(match[1] or match[2]))
    if not ordered and not (folder / RESULT_FILE).is_file():
        raise InputError(
            f"{folder} has no {RESULT_FILE}. Give the folder of a run without --labels-only."
        )
    return [folder / match[0] for match in ordered] or [folder / RESULT_FILE]


def result_key(adata: Sections) -> str:
    """The label of the result that a folder was written for: `domain` or `region`, as a rule."""
    records = keys.records(as_list(adata)[0].uns)
    written = [label for label, record in records.items() if "sample" in record]
    return next(iter(written or records.keys() & LABELS.values() or records), LABELS["run"])
