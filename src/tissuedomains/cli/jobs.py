"""What the commands that write a results folder do, between their arguments and their summary."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tissuedomains.api.fitting import fit_cohort
from tissuedomains.api.model import MODEL_FILE, load_model, save_model
from tissuedomains.api.outcome import Outcome, write
from tissuedomains.api.predicting import predict_cohort
from tissuedomains.cli.inputs import Request, plan
from tissuedomains.cohort.sections import Specimen
from tissuedomains.core import keys
from tissuedomains.core.cache import Cache
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings, resolve, resolve_prediction
from tissuedomains.core.workers import Workers, connect
from tissuedomains.images.opening import is_image
from tissuedomains.outputs.folder import results_folder
from tissuedomains.outputs.run import Run, Sample, main_files, write_labels, write_record

FIGURE_FORMATS = ("png", "pdf", "svg")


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

    @contextmanager
    def staging(self, task: str, inputs: Sequence[Path]) -> Iterator[Run]:
        """A run without samples yet, whose folder is published if the block ends well."""
        names = main_files(task, self.labels_only)
        with results_folder(self.folder, names, inputs=inputs, overwrite=self.overwrite) as folder:
            yield Run(task, folder, [], self.formats, self.umap)


Work = Callable[[Run, Sequence[Specimen], Workers], list[Outcome]]


def analyse(
    task: str,
    request: Request,
    resolver: Callable[[Mapping[str, Any]], Settings],
    output: Output,
    work: Work,
    progress: Progress,
    also_read: Sequence[Path] = (),
) -> dict[str, Any]:
    """Plan the samples, do the work on them, and write its outcomes."""
    threads = request.changes.get("threads")
    with_pictures = request.changes.get("use_image", True) or not output.labels_only
    with own_threads(threads):
        with progress.stage("reading"):
            entries, specimens = zip(
                *plan(request, resolver, with_pictures=with_pictures), strict=True
            )
        if task == "run" and (slides := [one.input for one in entries if is_image(one.input)]):
            raise InputError(f"{slides[0]} is an image, and has no counts. Use `morphology` on it.")
        named = [Path(path) for entry in entries for path in entry.files.values()]
        with output.staging(task, [*request.inputs, *named, *also_read]) as run:
            with connect(request.scheduler, threads) as workers:
                outcomes = work(run, specimens, workers)
            with progress.stage("confidence"):
                samples = [
                    as_sample(run, specimen, outcomes.pop(0), entry.files)
                    for entry, specimen in zip(entries, specimens, strict=True)
                ]
            cache = Cache.chosen(len(samples) > 1 and specimens[0].settings.cache)
            return finish(replace(run, samples=samples, cache=cache), output, progress)


def as_sample(run: Run, specimen: Specimen, outcome: Outcome, files: Mapping[str, str]) -> Sample:
    spots = outcome.spots
    write(spots.frame, run.key, outcome)
    return Sample(specimen.name, spots.frame, files, spots.reference, spots.facts, specimen.load)


def finish(run: Run, output: Output, progress: Progress) -> dict[str, Any]:
    extra = {}
    if not output.labels_only:
        from tissuedomains.outputs.details import write_details
        from tissuedomains.outputs.morphology import with_counts, write_morphology

        if run.task == "morphology":
            run = with_counts(run)
            extra = write_morphology(run, progress)
        write_details(run, progress)
    with progress.stage("writing"):
        write_labels(run)
    return write_record(run, progress, extra)


def _fit(
    output: Output, progress: Progress, run: Run, specimens: Sequence[Specimen], workers: Workers
) -> list[Outcome]:
    model, outcomes = fit_cohort(specimens, workers, progress)
    if not output.labels_only:
        save_model(model, run.path(MODEL_FILE))
    return outcomes


def run(
    request: Request, preset: str, domains: str, output: Output, progress: Progress
) -> dict[str, Any]:
    resolver = partial(resolve, "run", preset, domains)
    return analyse("run", request, resolver, output, partial(_fit, output, progress), progress)


def predict(source: Path, request: Request, output: Output, progress: Progress) -> dict[str, Any]:
    model = load_model(source)
    return analyse(
        "run",
        request,
        partial(resolve_prediction, model.record["settings"]),
        output,
        lambda _, specimens, workers: predict_cohort(model, specimens, workers, progress),
        progress,
        [source, source / MODEL_FILE],
    )


def demo(output: Output, progress: Progress) -> dict[str, Any]:
    from tissuedomains.datasets.simulation import simulate

    with output.staging("run", []) as run, own_threads():
        with progress.stage("simulating"):
            adata = simulate()
        truth = adata.obs[keys.TRUE_DOMAIN]
        settings = resolve("run", "default", truth.nunique(), {})
        specimen = Specimen(keys.SIMULATED, lambda: adata, settings, annotate=lambda _: truth)
        (outcome,) = _fit(output, progress, run, [specimen], Workers())
        return finish(
            replace(run, samples=[as_sample(run, specimen, outcome, {})]), output, progress
        )
