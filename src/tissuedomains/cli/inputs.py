"""From the command's inputs and sample sheets to specimens."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from tissuedomains.cohort.sections import Specimen
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import PER_SECTION_SETTINGS, Settings, spread
from tissuedomains.images.opening import is_image
from tissuedomains.modalities.added import FIELD
from tissuedomains.readers import samples, spots
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.bins import bin_size_of, binned
from tissuedomains.readers.sample_sheet import FILE_SETTINGS, Entry, read_sample_sheet
from tissuedomains.readers.section import may_hold_samples, read, sample_name, separate_inputs
from tissuedomains.readers.selection import EACH_PIECE, piece_numbers, select


@dataclass(frozen=True)
class Request:
    """What the command line says about its inputs."""

    inputs: Sequence[Path]
    files: Mapping[str, Sequence[Path] | None]
    """The coordinates, image and annotation of each input."""
    modalities: Mapping[str, Sequence[str]]
    bin_size: str | None
    changes: Mapping[str, Any]
    scheduler: str | None


@dataclass
class Shelf:
    """Keeps the input that was read last, since one slide may hold the next sample too."""

    with_pictures: bool
    _last: tuple[object, AnnData] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {"with_pictures": self.with_pictures}

    def read(self, entry: Entry, settings: Settings) -> AnnData:
        scale = (settings.microns_per_pixel, settings.pitch, settings.coordinate_unit)
        key = (entry.input, entry.coordinates, entry.bin_size, scale)
        if self._last is None or self._last[0] != key:
            has_raw, self._last = self._last and self._last[1].raw is not None, None
            if has_raw:
                # It points back at its AnnData, so the counts would outlive their turn.
                gc.collect()
            self._last = key, self._read(entry, settings)
        return self._last[1]

    def _read(self, entry: Entry, settings: Settings) -> AnnData:
        if is_image(entry.input):
            from tissuedomains.readers.slide_grid import tile_slide

            microns = settings.microns_per_pixel
            return tile_slide(entry.input, microns_per_pixel=microns, pitch=settings.pitch)
        # Samples are told apart before their cells are summed.
        bin_size = (
            None
            if may_hold_samples(entry.input, entry.coordinates, settings.sample_key)
            else entry.bin_size
        )
        return read(
            entry.input,
            coordinates=entry.coordinates,
            images=self.with_pictures,
            bin_size=bin_size,
            microns_per_unit=_unit(settings),
        )


def _unit(settings: Settings) -> float | None:
    return 1.0 if settings.coordinate_unit == "micron" else settings.microns_per_pixel


def plan(
    request: Request, resolve: Callable[[Mapping[str, Any]], Settings], *, with_pictures: bool
) -> list[tuple[Entry, Specimen]]:
    """Each sample, in order. Missing files are all named at once."""
    shelf, listed = Shelf(with_pictures), list(_entries(request))
    _check_files(listed)
    shared = {
        name: value for name, value in request.changes.items() if name not in PER_SECTION_SETTINGS
    }
    pairs = [(entry, resolve(shared | dict(entry.settings))) for entry in _named(listed)]
    pairs = [(own, settings) for one, settings in pairs for own in _divided(one, settings, shelf)]
    names = samples.distinct([str(entry.name) for entry, _ in pairs])
    planned = []
    for name, (entry, settings) in zip(names, pairs, strict=True):
        own = replace(entry, name=name)
        if request.scheduler:
            own, settings = _from_anywhere(own, settings)
        specimen = Specimen(
            name,
            partial(_load, own, settings, shelf),
            settings,
            own.image or (own.input if is_image(own.input) else None),
            own.modalities,
            partial(_annotate, own.annotation, own.selection.sample or name)
            if own.annotation
            else None,
        )
        planned.append((entry, specimen))
    return planned


def _entries(request: Request) -> Iterator[Entry]:
    count = len(request.inputs)
    files = {name: spread(f"--{name}", given, count) for name, given in request.files.items()}
    added = {name: _sources(name, given, count) for name, given in request.modalities.items()}
    own = {name: spread(name, request.changes.get(name), count) for name in PER_SECTION_SETTINGS}
    for i, path in enumerate(request.inputs):
        given = Entry(
            path,
            modalities={name: each[i] for name, each in added.items()},
            bin_size=request.bin_size,
            settings={name: each[i] for name, each in own.items()},
            **{name: each[i] for name, each in files.items()},
        )
        if (rows := read_sample_sheet(path)) is None:
            yield from _separate(given)
            continue
        if given.image or given.coordinates:
            raise InputError(
                f"{path} is a sample sheet. Name images and coordinates in its columns."
            )
        for row in rows:
            yield from _separate(
                replace(
                    row,
                    annotation=row.annotation or given.annotation,
                    modalities={**given.modalities, **row.modalities},
                    bin_size=row.bin_size or given.bin_size,
                    settings={**given.settings, **row.settings},
                )
            )


def _sources(name: str, given: Sequence[str], count: int) -> list[str]:
    if len(given) == 1 and FIELD.fullmatch(given[0]):
        return list(given) * count
    return spread(f"--modality {name}", given, count)


def _separate(entry: Entry) -> list[Entry]:
    """A download folder with several samples' files is a cohort."""
    bin_size_of(entry.bin_size)
    if len(paths := separate_inputs(entry.input)) == 1:
        return [entry]
    if entry.name or entry.image or entry.coordinates or entry.modalities:
        raise InputError(
            f"{entry.input} holds {len(paths)} samples. Give each one's matrix file, such as "
            f"{paths[0].name}, as an input of its own."
        )
    return [replace(entry, input=path) for path in paths]


def _check_files(entries: Sequence[Entry]) -> None:
    missing = []
    for entry in entries:
        named = [*entry.files.values(), *(entry.settings.get(name) for name in FILE_SETTINGS)]
        paths = [
            str(one) for one in named if one and one != "bundled" and not FIELD.match(str(one))
        ]
        missing += [path for path in paths if not Path(path).expanduser().exists()]
    if missing:
        lines = (f"{path} does not exist. Check the path." for path in dict.fromkeys(missing))
        raise InputError("\n".join(lines))


def _named(entries: Sequence[Entry]) -> list[Entry]:
    """From the file, or from its folder where different files have one name."""
    stems = [sample_name(path) for path in {entry.input for entry in entries}]

    def name(path: Path) -> str:
        is_common = stems.count(sample_name(path)) > 1 and path.is_file()
        return sample_name(path.absolute().parent if is_common else path)

    return [replace(entry, name=entry.name or name(entry.input)) for entry in entries]


def _divided(entry: Entry, settings: Settings, shelf: Shelf) -> list[Entry]:
    """One entry for each sample that the input's own column names, and for each piece."""
    entries, chosen = [entry], entry.selection
    if found := _samples_in(entry, settings, shelf):
        if entry.is_named and entry.name in found:
            found = [entry.name]
        elif entry.is_named and not chosen.barcodes:
            raise InputError(
                f"{entry.input} holds the samples {found}, and {entry.name!r} is none of them. "
                "Give each its own row under that name, or give --sample-key none."
            )
        parts = [replace(entry, name=own, selection=replace(chosen, sample=own)) for own in found]
        entries = entries if chosen.barcodes and len(parts) > 1 else parts
    if chosen.piece != EACH_PIECE:
        return entries
    pieces = []
    for own in entries:
        whole = replace(own.selection, piece=None, outline=None, barcodes=None)
        adata = select(shelf.read(own, settings), whole, "", settings.sample_key)
        for number in range(1, piece_numbers(adata).max() + 1):
            selection = replace(own.selection, piece=str(number))
            pieces.append(replace(own, name=f"{own.name} piece {number}", selection=selection))
    return pieces


def _samples_in(entry: Entry, settings: Settings, shelf: Shelf) -> list[str]:
    try:
        if not may_hold_samples(entry.input, entry.coordinates, settings.sample_key):
            return []
        adata = shelf.read(entry, settings)
    except InputError:
        # It fails again when the sections are checked, where every bad one is named together.
        return []
    return list(samples.rows_by_sample(adata, settings.sample_key))


def _from_anywhere(entry: Entry, settings: Settings) -> tuple[Entry, Settings]:
    """With absolute paths, since a worker runs in another folder."""

    def absolute(value: Any) -> Any:
        is_path = isinstance(value, str | Path) and Path(value).expanduser().exists()
        return type(value)(Path(value).expanduser().absolute()) if is_path else value

    def paths(item: Any) -> dict[str, Any]:
        return {name: absolute(one) for name, one in vars(item).items() if isinstance(one, Path)}

    moved = replace(
        entry,
        modalities={name: absolute(source) for name, source in entry.modalities.items()},
        selection=replace(entry.selection, **paths(entry.selection)),
        **paths(entry),
    )
    files = {name: absolute(getattr(settings, name)) for name in (*FILE_SETTINGS, "cache")}
    files |= {
        name: tuple(map(absolute, getattr(settings, name))) for name in ("model", "exclude_genes")
    }
    return moved, replace(settings, **files)


def _load(entry: Entry, settings: Settings, shelf: Shelf) -> AnnData:
    whole = shelf.read(entry, settings)
    adata = select(whole, entry.selection, str(entry.name), settings.sample_key)
    if entry.selection.barcodes and samples.rows_by_sample(adata, settings.sample_key):
        raise InputError(f"{entry.selection.barcodes} lists spots of several samples. Divide it.")
    size = bin_size_of(entry.bin_size)
    if isinstance(size, float) and may_hold_samples(
        entry.input, entry.coordinates, settings.sample_key
    ):
        adata = binned(adata, size, _unit(settings))
    if entry.facts:
        adata = samples.with_facts(adata, entry.facts)
    return adata


def _annotate(path: Path, sample: str, adata: AnnData) -> pd.Series:
    return read_annotation(path, adata.obs_names, spots.coordinates(adata), sample)
