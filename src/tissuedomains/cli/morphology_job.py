"""What `morphology` does, between its arguments and its summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.agreement import relabel
from tissuedomains.api.comparison import compare_on
from tissuedomains.api.outcome import Outcome
from tissuedomains.api.regions import fit_regions
from tissuedomains.cli.inputs import Request
from tissuedomains.cli.jobs import Output, analyse
from tissuedomains.cohort.sections import Specimen
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import resolve
from tissuedomains.core.workers import Workers
from tissuedomains.outputs.run import Run, Sample


@dataclass(frozen=True)
class Extras:
    merge: Mapping[str, str]
    drop: Sequence[str]
    compare: bool

    def annotate(self, specimen: Specimen, adata: AnnData) -> pd.Series:
        return relabel(specimen.annotate and specimen.annotate(adata), self.merge, self.drop)


def morphology(
    request: Request, preset: str, regions: str, output: Output, extras: Extras, progress: Progress
) -> dict[str, Any]:
    if extras.compare and output.labels_only:
        raise InputError(
            "--compare writes its own files, which --labels-only rules out. Give one of them."
        )

    def work(run: Run, given: Sequence[Specimen], workers: Workers) -> list[Outcome]:
        if (extras.merge or extras.drop) and not any(one.annotate for one in given):
            raise InputError(
                "--merge-label and --drop-label change an annotation. Give one with --annotation."
            )
        specimens = [
            replace(one, annotate=partial(extras.annotate, one)) if one.annotate else one
            for one in given
        ]
        outcomes = fit_regions(specimens, workers, progress)
        if extras.compare:
            _compare(run, specimens, outcomes, progress)
        return outcomes

    resolver = partial(resolve, "morphology", preset, regions)
    return analyse("morphology", request, resolver, output, work, progress)


def _compare(
    run: Run, specimens: Sequence[Specimen], outcomes: Sequence[Outcome], progress: Progress
) -> None:
    from tissuedomains.outputs.morphology import write_comparison

    pairs = list(zip(specimens, outcomes, strict=True))
    run = replace(run, samples=[Sample(one.name, found.spots.frame) for one, found in pairs])
    for sample, (specimen, found) in zip(run.samples, pairs, strict=True):
        write_comparison(run, sample, *compare_on(specimen, found.spots.reference, progress))
