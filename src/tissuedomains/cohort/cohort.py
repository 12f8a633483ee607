"""Running a step on each section, here or on Dask, with only one's counts in memory at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from tissuedomains.cohort.design import batch_codes, design_columns
from tissuedomains.cohort.preparation import Prepared, prepare
from tissuedomains.cohort.section import Section, Unusable
from tissuedomains.cohort.sections import as_stated, bare
from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import FILE_SETTINGS, Settings
from tissuedomains.core.workers import Workers, anchored, connect
from tissuedomains.readers import samples, spots

type Step[Value] = Callable[[Prepared, Progress], Value]


@dataclass
class Visit:
    """What comes back from a step on one section."""

    value: Any = None
    fault: InputError | None = None
    notes: list[str] = field(default_factory=list)
    prepared: Prepared | None = None
    about: tuple[AnnData, pd.Series | None, dict[str, str | None]] | None = None


@dataclass
class Cohort:
    """One section is a cohort of one. It is read only once, and nothing of it is cached."""

    sections: list[Section]
    """Those that have not been set aside."""
    workers: Workers
    progress: Progress
    needs_counts: bool = True
    aside: dict[str, str] = field(default_factory=dict)
    """Why each of the others has no labels, by name."""
    _kept: Prepared | None = None

    @property
    def settings(self) -> Settings:
        return self.sections[0].settings

    @property
    def names(self) -> list[str]:
        return [section.name for section in self.sections]

    @property
    def facts(self) -> list[Any]:
        return [section.facts for section in self.sections]

    def batches(self) -> Ints:
        return batch_codes(self.names, self.facts, self.settings, self.progress)

    def check[Value](self, step: Step[Value]) -> dict[str, Value]:
        """The first look, which names every section that cannot be read."""
        return self._each(step, "checking sections", self.sections, is_first=True)

    def map[Value](
        self, step: Step[Value], stage: str, sections: Sequence[Section] | None = None
    ) -> dict[str, Value]:
        """A later look at some sections, or all. The results are by name."""
        return self._each(step, stage, sections or self.sections, is_first=False)

    def release(self) -> None:
        """No later step needs the counts."""
        self._kept = None

    def set_aside(self, faults: dict[str, InputError]) -> None:
        if len(faults) == len(self.sections):
            raise _together(faults)
        self.sections = [one for one in self.sections if one.name not in faults]
        for name, fault in faults.items():
            self.aside[name] = str(fault)
            self.progress.note(f"{name} was set aside. {fault}")

    def _each(
        self, step: Step[Any], stage: str, sections: Sequence[Section], *, is_first: bool
    ) -> dict[str, Any]:
        is_alone = len(self.sections) + len(self.aside) == 1 and self.workers.client is None
        visit = partial(_visit, step, self.needs_counts, is_first, is_alone)
        if is_alone:
            visits = [visit(sections[0], self.progress, self._kept)]
            self._kept = visits[0].prepared
            if visits[0].fault:
                raise visits[0].fault
        else:
            with self.progress.stage(stage):
                light = [_to_send(one) if self.workers.client else one for one in sections]
                visits = list(self._noting(sections, self.workers.map(visit, light)))
        by_name = {one.name: found for one, found in zip(sections, visits, strict=True)}
        faults = {name: found.fault for name, found in by_name.items() if found.fault}
        if not all(isinstance(fault, Unusable) for fault in faults.values()):
            raise _together(faults)
        for section, found in zip(sections, visits, strict=True):
            if found.about:
                section.adata, section.reference, section.facts = found.about
        self.set_aside(faults)
        return {name: found.value for name, found in by_name.items() if not found.fault}

    def _noting(self, sections: Sequence[Section], visits: Iterable[Visit]) -> Iterator[Visit]:
        for section, visit in zip(
            sections, self.progress.track(visits, len(sections)), strict=True
        ):
            for note in visit.notes:
                self.progress.note(f"{section.name}: {note}")
            yield visit


@contextmanager
def working_on(
    sections: Sequence[Section], scheduler: Any, progress: Progress, *, needs_counts: bool = True
) -> Iterator[Cohort]:
    threads = sections[0].settings.threads
    with own_threads(threads), connect(scheduler, threads) as workers:
        yield Cohort(list(sections), workers, progress, needs_counts)


def _to_send(section: Section) -> Section:
    files = {name: anchored(getattr(section.settings, name)) for name in FILE_SETTINGS}
    return replace(section, adata=None, reference=None, settings=replace(section.settings, **files))


def _together(faults: dict[str, InputError]) -> InputError:
    return InputError("\n".join(f"{name}: {fault}" for name, fault in faults.items()))


def _visit(
    step: Step[Any],
    needs_counts: bool,
    is_first: bool,
    is_alone: bool,
    section: Section,
    progress: Progress | None = None,
    prepared: Prepared | None = None,
) -> Visit:
    log, settings = progress or Progress(), section.settings
    visit = Visit(notes=log.notes)
    try:
        if prepared is None:
            with log.stage("reading"):
                adata = as_stated(section.load(), settings.layer, settings.spatial_key)
                if is_first:
                    spots.check_barcodes(adata)
                    facts = samples.facts(adata.obs, design_columns(settings))
                    visit.about = bare(adata), section.annotate and section.annotate(adata), facts
                # A later look does not repeat the notes.
                notes = log if is_first else Progress()
                prepared = prepare(section, adata, notes, needs_counts, is_alone)
        visit.value, visit.prepared = step(prepared, log), prepared if is_alone else None
    except InputError as error:
        # A traceback would keep the section's counts alive.
        visit.fault = error if is_alone else type(error)(str(error))
    return visit
