"""What `recut` and `rename` do: change a stored result, and write every output again."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tissuedomains.api import naming
from tissuedomains.api.conditions import design_settings
from tissuedomains.api.model import MODEL_FILE, load_model, save_model
from tissuedomains.api.outcome import bare
from tissuedomains.api.recut import recut as recut_labels
from tissuedomains.api.results import copy_result, stored_samples
from tissuedomains.cli.jobs import Output, finish
from tissuedomains.cohort.design import design_columns
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.run import LABELS, RESULT, Run, Sample
from tissuedomains.readers import samples, spots
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.labels import read_names
from tissuedomains.readers.section import sample_name


def recut(
    source: Path,
    annotation: Path | None,
    output: Output,
    arguments: Mapping[str, Any],
    progress: Progress,
) -> dict[str, Any]:
    task, stored = _stored(source, annotation)
    with output.staging(task, _inputs(stored)) as empty, own_threads():
        run = _joint(replace(empty, samples=stored), source)
        recut_labels([one.adata for one in stored], key=LABELS[task], **arguments)
        return finish(run, output, progress)


def rename(source: Path, table: Path, output: Output, progress: Progress) -> dict[str, Any]:
    names, (task, stored) = read_names(table), _stored(source, None)
    with output.staging(task, [*_inputs(stored), table]) as empty, own_threads():
        run = _joint(replace(empty, samples=stored), source)
        naming.rename([one.adata for one in stored], names, key=LABELS[task])
        if (source / MODEL_FILE).is_file():
            model = load_model(source)
            renamed = model.regrouped(*naming.renaming(model.names, names, LABELS[task]))
            save_model(renamed, run.path(MODEL_FILE))
        return finish(run, output, progress)


def _inputs(stored: list[Sample]) -> list[Path]:
    return [Path(path) for sample in stored for path in sample.inputs.values()]


def _joint(run: Run, source: Path) -> Run:
    if len(run.samples) > 1 and not run.is_joint:
        raise InputError(
            f"The sections in {source} each have their own regions. Give the .h5ad file of one."
        )
    return run


def _stored(source: Path, annotation: Path | None) -> tuple[str, list[Sample]]:
    """The command that made a result, and its samples."""
    numbered = sorted(
        source.glob("result-[0-9]*-*.h5ad"), key=lambda path: path.name.split("-")[1].zfill(9)
    )
    found = []
    for path in numbered or [source / RESULT if source.is_dir() else source]:
        adata = read_anndata(path)
        # The command that wrote the file left the sample's name in its own record.
        own = (task for task, label in LABELS.items() if "sample" in adata.uns.get(label, ()))
        task = next(own, "run")
        key = ResultKeys(LABELS[task])
        if key.label in adata.uns and stored_samples(adata, key.label):
            raise InputError(f"{path} holds several sections. Use td.recut or td.rename on it.")
        record = adata.uns.get(key.label, {})
        name, files = record.get("sample", sample_name(path)), {"input": str(path)}
        reference = adata.obs.get(key.annotation)
        if annotation:
            reference = read_annotation(annotation, adata.obs_names, spots.coordinates(adata), name)
            files["annotation"] = str(annotation)
        facts = samples.facts(
            adata.obs, design_columns(design_settings(record.get("settings", {})))
        )
        sample = Sample(name, adata, files, reference, facts)
        if numbered:
            sample = replace(sample, adata=bare(adata), load=partial(read_anndata, path))
            copy_result(adata, sample.adata, key)
        found.append(sample)
    return task, found
