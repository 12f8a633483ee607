"""What each command does, between its arguments and its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tissuedomains.core import keys
from tissuedomains.core.progress import Progress
from tissuedomains.datasets.simulation import simulate
from tissuedomains.outputs.folder import results_folder
from tissuedomains.outputs.run import RESULT, file_names, write_run
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.section import read, sample_name
from tissuedomains.workflows.domains import find_domains
from tissuedomains.workflows.recut import recut as recut_domains


@dataclass(frozen=True)
class Files:
    input: Path
    coordinates: Path | None
    image: Path | None
    annotation: Path | None
    modalities: Mapping[str, str]


@dataclass(frozen=True)
class Output:
    folder: Path
    overwrite: bool
    labels_only: bool = False


def run(
    files: Files, output: Output, arguments: Mapping[str, Any], progress: Progress
) -> dict[str, Any]:
    given = {name: path for name, path in vars(files).items() if isinstance(path, Path)}
    inputs = [*given.values(), *map(Path, files.modalities.values())]
    names = file_names(output.labels_only)
    with results_folder(output.folder, names, inputs=inputs, overwrite=output.overwrite) as folder:
        with progress.stage("reading"):
            needs_pictures = arguments["use_image"] or not output.labels_only
            adata = read(files.input, coordinates=files.coordinates, images=needs_pictures)
            reference = files.annotation and read_annotation(files.annotation, adata.obs_names)
        find_domains(
            adata, image=files.image, modalities=files.modalities, progress=progress, **arguments
        )
        about = {"sample": sample_name(files.input), "modalities": dict(files.modalities)}
        about |= {name: str(path) for name, path in given.items()}
        return write_run(
            folder, adata, about, reference, labels_only=output.labels_only, progress=progress
        )


def demo(output: Output, progress: Progress) -> dict[str, Any]:
    with results_folder(
        output.folder, file_names(False), inputs=[], overwrite=output.overwrite
    ) as folder:
        with progress.stage("simulating"):
            adata = simulate()
        truth = adata.obs[keys.TRUE_DOMAIN]
        find_domains(adata, truth.nunique(), progress=progress)
        return write_run(
            folder, adata, {"sample": keys.SIMULATED}, truth, labels_only=False, progress=progress
        )


def recut(
    source: Path,
    output: Output,
    arguments: Mapping[str, Any],
    annotation: Path | None,
    progress: Progress,
) -> dict[str, Any]:
    source = source / RESULT if source.is_dir() else source
    inputs = [source, *([annotation] if annotation else [])]
    names = file_names(output.labels_only)
    with results_folder(output.folder, names, inputs=inputs, overwrite=output.overwrite) as folder:
        adata = read_anndata(source)
        reference = annotation and read_annotation(annotation, adata.obs_names)
        recut_domains(adata, **arguments)
        sample = adata.uns[keys.ResultKeys().label].get("sample", sample_name(source))
        about = {"sample": sample, "input": str(source)}
        return write_run(
            folder, adata, about, reference, labels_only=output.labels_only, progress=progress
        )
