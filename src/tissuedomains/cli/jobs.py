"""What `run`, `demo` and `recut` do, between their arguments and their summary."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tissuedomains.core import keys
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
from tissuedomains.readers.anndata_files import read_anndata
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.section import read, sample_name
from tissuedomains.workflows.domains import find_domains
from tissuedomains.workflows.recut import recut as recut_labels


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


def finish(run: Run, output: Output, progress: Progress) -> dict[str, Any]:
    with progress.stage("writing"):
        write_results(run, labels_only=output.labels_only)
    return write_record(run, progress)


def run(
    files: Files, output: Output, arguments: Mapping[str, Any], progress: Progress
) -> dict[str, Any]:
    with output.staging("run", [files]) as folder:
        with progress.stage("reading"):
            needs_pictures = arguments["use_image"] or not output.labels_only
            adata = read(files.input, coordinates=files.coordinates, images=needs_pictures)
            reference = files.annotation and read_annotation(files.annotation, adata.obs_names)
        find_domains(
            adata, image=files.image, modalities=files.modalities, progress=progress, **arguments
        )
        sample = Sample(sample_name(files.input), adata, files.named, reference)
        return finish(Run("run", folder, [sample]), output, progress)


def demo(output: Output, progress: Progress) -> dict[str, Any]:
    from tissuedomains.datasets.simulation import simulate

    with output.staging("run", []) as folder:
        with progress.stage("simulating"):
            adata = simulate()
        truth = adata.obs[keys.TRUE_DOMAIN]
        find_domains(adata, truth.nunique(), progress=progress)
        return finish(
            Run("run", folder, [Sample(keys.SIMULATED, adata, {}, truth)]), output, progress
        )


def recut(
    source: Path,
    annotation: Path | None,
    output: Output,
    arguments: Mapping[str, Any],
    progress: Progress,
) -> dict[str, Any]:
    files = Files(source / RESULT if source.is_dir() else source, annotation=annotation)
    adata = read_anndata(files.input)
    # The command that wrote the file left the sample's name in its own record.
    task = next(
        (task for task, label in LABELS.items() if "sample" in adata.uns.get(label, ())), "run"
    )
    with output.staging(task, [files]) as folder:
        reference = annotation and read_annotation(annotation, adata.obs_names)
        recut_labels(adata, key=LABELS[task], **arguments)
        name = adata.uns[LABELS[task]].get("sample", sample_name(files.input))
        return finish(
            Run(task, folder, [Sample(name, adata, files.named, reference)]), output, progress
        )
