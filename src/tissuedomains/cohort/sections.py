"""The sections of a run, each loaded only while it is worked on."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import PER_SECTION_SETTINGS, Settings, spread
from tissuedomains.core.workers import Workers
from tissuedomains.images.opening import ImageSource
from tissuedomains.modalities.added import FIELD, Source
from tissuedomains.readers import samples

type Sections = AnnData | Sequence[AnnData] | Mapping[str, AnnData]


@dataclass(frozen=True)
class Specimen:
    name: str
    load: Callable[[], AnnData]
    settings: Settings
    image: ImageSource | None = None
    modalities: Mapping[str, Source] = field(default_factory=dict)
    annotate: Callable[[AnnData], pd.Series] | None = None
    """Reads the reference labels, so that a bad file is found before the work."""


@dataclass(frozen=True)
class Part:
    """One section of what a Python caller gave."""

    name: str
    owner: int
    rows: Ints | None


def as_list(adata: Sections) -> list[AnnData]:
    given = list(adata.values()) if isinstance(adata, Mapping) else adata
    found = list(given) if isinstance(given, list | tuple) else [given]
    if not found or not all(isinstance(one, AnnData) for one in found):
        raise InputError("Expected an AnnData, or a list or dict of them. Load one with td.read.")
    return found


def like(adata: Sections, sections: list[AnnData]) -> Any:
    """The sections, in the kind of container that `adata` is."""
    if isinstance(adata, Mapping):
        return dict(zip(adata, sections, strict=True))
    return sections[0] if isinstance(adata, AnnData) else sections


def parts_of(adata: Sections, sample_key: Callable[[AnnData], str | None]) -> list[Part]:
    parts = []
    for owner, one in enumerate(as_list(adata)):
        name = str(list(adata)[owner]) if isinstance(adata, Mapping) else samples.own_name(one)
        rows = samples.rows_by_sample(one, sample_key(one)).items()
        several = [Part(sample, owner, own) for sample, own in rows]
        parts += several or [Part(name or str(owner + 1), owner, None)]
    names = samples.distinct([part.name for part in parts])
    return [replace(part, name=name) for part, name in zip(parts, names, strict=True)]


def settings_of_each(
    resolve: Callable[[Mapping[str, Any]], Settings], changes: Mapping[str, Any], count: int
) -> list[Settings]:
    own = {name: spread(name, changes.get(name), count) for name in PER_SECTION_SETTINGS}
    return [resolve({**changes, **{name: own[name][i] for name in own}}) for i in range(count)]


def gather(
    adata: Sections,
    image: Any,
    modalities: Mapping[str, Any] | None,
    resolve: Callable[[Mapping[str, Any]], Settings],
    changes: Mapping[str, Any],
) -> tuple[list[Part], list[Specimen]]:
    """Turn the arguments of a Python call into specimens."""
    owners, parts = as_list(adata), parts_of(adata, lambda _: changes.get("sample_key"))
    names = [part.name for part in parts]
    images = _one_for_each("image", image, names)
    sources = {
        name: _sources(name, source, owners, parts) for name, source in (modalities or {}).items()
    }
    each = settings_of_each(resolve, changes, len(parts))
    return parts, [
        Specimen(
            part.name,
            partial(samples.subset, owners[part.owner], part.rows),
            each[i],
            images[i],
            {name: own[i] for name, own in sources.items() if own[i] is not None},
        )
        for i, part in enumerate(parts)
    ]


def _one_for_each(what: str, value: Any, names: Sequence[str]) -> list[Any]:
    if not isinstance(value, Mapping):
        return spread(what, value, len(names))
    if unknown := set(map(str, value)) - set(names):
        raise InputError(f"{what} names the samples {sorted(unknown)}, and there are {names}.")
    return [{str(name): own for name, own in value.items()}.get(name) for name in names]


def _sources(name: str, source: Any, owners: list[AnnData], parts: Sequence[Part]) -> list[Any]:
    if len(parts) == 1 and not isinstance(source, Mapping):
        is_wrapped = isinstance(source, list) and len(source) == 1
        return source if is_wrapped else [source]
    if isinstance(source, str) and FIELD.fullmatch(source):
        return [source] * len(parts)
    if len(owners) == 1 and not isinstance(source, list | tuple | Mapping):
        is_array = isinstance(source, np.ndarray) or sparse.issparse(source)
        if is_array and source.shape[0] == owners[0].n_obs:
            return [(source.tocsr() if sparse.issparse(source) else source)[p.rows] for p in parts]
        return [source] * len(parts)
    return _one_for_each(f"modality {name!r}", source, [part.name for part in parts])


@dataclass(frozen=True)
class _Done[Value]:
    value: Value | InputError
    notes: list[str]


def for_each[Value](
    work: Callable[[Specimen, Progress], Value],
    specimens: Sequence[Specimen],
    stage: str,
    workers: Workers,
    progress: Progress,
    among_others: bool = False,
) -> Iterator[Value]:
    """Yield each section's result. Notes and errors get its name, and all errors are told."""
    if len(specimens) == 1 and workers.client is None and not among_others:
        yield work(specimens[0], progress)
        return
    faults = []
    with progress.stage(stage):
        outcomes = progress.track(workers.map(partial(_quietly, work), specimens), len(specimens))
        for specimen, done in zip(specimens, outcomes, strict=True):
            for note in done.notes:
                progress.note(f"{specimen.name}: {note}")
            if isinstance(done.value, InputError):
                faults.append(f"{specimen.name}: {done.value}")
            elif not faults:
                yield done.value
    if faults:
        raise InputError("\n".join(faults))


def _quietly[Value](
    work: Callable[[Specimen, Progress], Value], specimen: Specimen
) -> _Done[Value]:
    progress = Progress()
    try:
        return _Done(work(specimen, progress), progress.notes)
    except InputError as error:
        return _Done(error, [])
