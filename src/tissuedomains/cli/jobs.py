"""What `run`, `demo`, `recut` and `rename` do, between their arguments and their summary."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.folder import results_folder
from tissuedomains.outputs.run import (
    LABELS,
    RESULT,
    Run,
    Sample,
    main_files,
    write_record,
    write_results,
)
from tissuedomains.readers import spots
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.labels import read_names
from tissuedomains.readers.section import read, sample_name
from tissuedomains.workflows.domains import find_domains
from tissuedomains.workflows.naming import rename as rename_labels
from tissuedomains.workflows.recut import recut as recut_labels

FIGURE_FORMATS = ("png", "pdf", "svg")


@dataclass(frozen=True)
class Files:
    """One section's inputs."""

    input: Path
    coordinates: Path | None = None
    image: Path | None = None
    annotation: Path | None = None
    modalities: Mapping[str, str] = field(default_factory=dict)

    @property
    def named(self) -> dict[str, str]:
        given = {name: str(path) for name, path in vars(self).items() if isinstance(path, Path)}
        return given | {f"modality {name}": source for name, source in self.modalities.items()}


@dataclass(frozen=True)
class Output:
    folder: Path
    overwrite: bool
    labels_only: bool = False
    figures: str = "png"
    umap: bool = False

    def __post_init__(self) -> None:
        if not set(self.formats) <= set(FIGURE_FORMATS):
            raise InputError(
                f"--figures takes some of {', '.join(FIGURE_FORMATS)}, not {self.figures!r}."
            )

    @property
    def formats(self) -> list[str]:
        return list(dict.fromkeys(part.strip().lower() for part in self.figures.split(",")))

    def run(self, task: str, folder: Path, samples: Sequence[Sample]) -> Run:
        return Run(task, folder, samples, self.formats, self.umap)

    @contextmanager
    def staging(self, task: str, sections: Sequence[Files]) -> Iterator[Path]:
        inputs = [Path(path) for files in sections for path in files.named.values()]
        names = main_files(task, self.labels_only)
        with results_folder(self.folder, names, inputs=inputs, overwrite=self.overwrite) as folder:
            yield folder


def sample_names(paths: Sequence[Path]) -> list[str]:
    """Distinct names: from the file, from its folder where files repeat, and then by number."""
    names = [sample_name(path) for path in paths]
    names = [
        sample_name(path.absolute().parent) if names.count(name) > 1 and path.is_file() else name
        for name, path in zip(names, paths, strict=True)
    ]
    repeats = Counter(names)
    return [
        name if repeats[name] == 1 else f"{name} ({number})"
        for number, name in enumerate(names, start=1)
    ]


def load_sample(name: str, files: Files, adata: AnnData) -> Sample:
    if files.annotation is None:
        return Sample(name, adata, files.named)
    reference = read_annotation(files.annotation, adata.obs_names, spots.coordinates(adata))
    return Sample(name, adata, files.named, reference)


def finish(run: Run, output: Output, progress: Progress) -> dict[str, Any]:
    extra = {}
    if not output.labels_only:
        from tissuedomains.outputs.details import write_details
        from tissuedomains.outputs.morphology import write_morphology

        extra = write_morphology(run, progress) if run.task == "morphology" else {}
        write_details(run, progress)
    with progress.stage("writing"):
        write_results(run, labels_only=output.labels_only)
    return write_record(run, progress, extra)


def run(
    files: Files, output: Output, arguments: Mapping[str, Any], progress: Progress
) -> dict[str, Any]:
    with output.staging("run", [files]) as folder:
        with progress.stage("reading"):
            needs_pictures = arguments["use_image"] or not output.labels_only
            adata = read(files.input, coordinates=files.coordinates, images=needs_pictures)
            sample = load_sample(sample_name(files.input), files, adata)
        find_domains(
            adata, image=files.image, modalities=files.modalities, progress=progress, **arguments
        )
        if files.image and not output.labels_only:
            from tissuedomains.workflows.pictures import keep_picture

            with progress.stage("picture"):
                keep_picture(adata, files.image)
        return finish(output.run("run", folder, [sample]), output, progress)


def demo(output: Output, progress: Progress) -> dict[str, Any]:
    from tissuedomains.datasets.simulation import simulate

    with output.staging("run", []) as folder:
        with progress.stage("simulating"):
            adata = simulate()
        truth = adata.obs[keys.TRUE_DOMAIN]
        find_domains(adata, truth.nunique(), progress=progress)
        return finish(
            output.run("run", folder, [Sample(keys.SIMULATED, adata, {}, truth)]), output, progress
        )


def recut(
    source: Path,
    annotation: Path | None,
    output: Output,
    arguments: Mapping[str, Any],
    progress: Progress,
) -> dict[str, Any]:
    task, sections, samples = _stored(source, annotation)
    if len(samples) > 1:
        raise InputError(f"{source} holds several sections. Give the .h5ad file of one.")
    with output.staging(task, sections) as folder:
        recut_labels(samples[0].adata, key=LABELS[task], **arguments)
        return finish(output.run(task, folder, samples), output, progress)


def rename(source: Path, table: Path, output: Output, progress: Progress) -> dict[str, Any]:
    names, (task, sections, samples) = read_names(table), _stored(source, None)
    with output.staging(task, [*sections, Files(table)]) as folder:
        run = output.run(task, folder, samples)
        if len(samples) > 1 and not run.is_joint:
            raise InputError(
                f"The sections in {source} each have their own regions. Give the .h5ad file of one."
            )
        for sample in samples:
            rename_labels(sample.adata, names, key=LABELS[task])
        return finish(run, output, progress)


def _stored(source: Path, annotation: Path | None) -> tuple[str, list[Files], list[Sample]]:
    """The command that made a result, and its samples."""
    numbered = sorted(
        source.glob("result-[0-9]*-*.h5ad"), key=lambda path: path.name.split("-")[1].zfill(9)
    )
    paths = numbered or [source / RESULT if source.is_dir() else source]
    sections, samples = [Files(path, annotation=annotation) for path in paths], []
    for files in sections:
        adata = read_anndata(files.input)
        # The command that wrote the file left the sample's name in its own record.
        task = next(
            (task for task, label in LABELS.items() if "sample" in adata.uns.get(label, ())), "run"
        )
        key = keys.ResultKeys(LABELS[task])
        sample = load_sample(
            adata.uns.get(key.label, {}).get("sample", sample_name(files.input)), files, adata
        )
        samples.append(
            sample if annotation else replace(sample, reference=adata.obs.get(key.annotation))
        )
    return task, sections, samples
