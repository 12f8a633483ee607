"""From paths and sample sheets to sections, which are read only when they are worked on."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.agreement import relabel
from tissuedomains.cohort.exclusion import scan_frame
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import shallow
from tissuedomains.core.errors import InputError
from tissuedomains.core.options import File, SectionOptions
from tissuedomains.core.progress import current
from tissuedomains.core.settings import Settings, changed, for_each_section, spread
from tissuedomains.core.workers import anchored
from tissuedomains.images.opening import is_image
from tissuedomains.modalities.added import FIELD
from tissuedomains.readers import samples, spots
from tissuedomains.readers.annotation import read_annotation
from tissuedomains.readers.bins import bin_size_of, binned
from tissuedomains.readers.sample_sheet import FILE_SETTINGS, Entry, read_sample_sheet
from tissuedomains.readers.section import may_hold_samples, read, sample_name, separate_inputs
from tissuedomains.readers.selection import EACH_PIECE, piece_numbers, select
from tissuedomains.readers.tables import plain

type Files = File | Sequence[File | None] | None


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


def open_sections(
    inputs: File | Sequence[File],
    *,
    image: Files = None,
    coordinates: Files = None,
    annotation: Files = None,
    modalities: Mapping[str, File | Sequence[File]] | None = None,
    bin_size: float | str | None = None,
    merge_labels: Mapping[str, str] | None = None,
    drop_labels: Sequence[str] = (),
    pictures: bool = True,
    absolute: bool = False,
    **options: Unpack[SectionOptions],
) -> list[Section]:
    """The sections in some inputs or sample sheets, without holding their counts in memory.

    Give the list to any call in place of a list of AnnData. Each section's result is then in its
    `adata`, and `td.write_results` writes them with their counts.

    Parameters
    ----------
    image, coordinates, annotation, modalities
        One file for each input, in order. An annotation is only scored against.
    bin_size
        As for `td.read`.
    merge_labels, drop_labels
        Count one label of the annotation as another, or leave it out of the scores.
    pictures
        Whether to load Space Ranger's bundled pictures.
    absolute
        Make every path absolute, as the workers of a Dask `scheduler` need.
    """
    paths = [Path(one).expanduser() for one in _as_list(inputs)]
    files = {"coordinates": coordinates, "image": image, "annotation": annotation}
    entries = list(_entries(paths, files, modalities or {}, bin_size, options))
    _check_files(entries)
    if (merge_labels or drop_labels) and not any(entry.annotation for entry in entries):
        raise InputError(
            "--merge-label and --drop-label change an annotation. Give one with --annotation."
        )
    shelf = Shelf(pictures)
    entries = [own for one in _named(entries) for own in _divided(one, _settings(one), shelf)]
    sections = []
    for name, entry in zip(
        samples.distinct([str(one.name) for one in entries]), entries, strict=True
    ):
        own = replace(_from_anywhere(entry) if absolute else entry, name=name)
        sections.append(
            Section(
                name,
                partial(_load, own, _settings(own), shelf),
                own.image or (own.input if is_image(own.input) else None),
                own.modalities,
                own.settings,
                partial(_annotate, own, merge_labels, drop_labels) if own.annotation else None,
                entry.files,
            )
        )
    return sections


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _settings(entry: Entry) -> Settings:
    return changed(Settings(), entry.settings)


def _entries(
    paths: Sequence[Path],
    files: Mapping[str, Files],
    modalities: Mapping[str, Any],
    bin_size: Any,
    options: Mapping[str, Any],
) -> Iterator[Entry]:
    count = len(paths)
    each = {name: spread(f"--{name}", given, count) for name, given in files.items()}
    added = {
        name: _sources(name, list(map(str, _as_list(one))), count)
        for name, one in modalities.items()
    }
    for i, (path, settings) in enumerate(zip(paths, for_each_section(options, count), strict=True)):
        located: Any = {name: own[i] and Path(own[i]).expanduser() for name, own in each.items()}
        given = Entry(
            path,
            modalities={name: own[i] for name, own in added.items()},
            bin_size=bin_size,
            settings=settings,
            **located,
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
    return list(samples.rows_by_sample(adata, settings.sample_key, current()))


def _from_anywhere(entry: Entry) -> Entry:
    def paths(item: Any) -> dict[str, Any]:
        return {name: anchored(one) for name, one in vars(item).items() if isinstance(one, Path)}

    return replace(
        entry,
        modalities={name: anchored(source) for name, source in entry.modalities.items()},
        selection=replace(entry.selection, **paths(entry.selection)),
        **paths(entry),
    )


def _load(entry: Entry, settings: Settings, shelf: Shelf) -> AnnData:
    whole = shelf.read(entry, settings)
    to_scan = scan_frame(entry.selection.outline, entry.image, whole, settings)
    adata = select(whole, entry.selection, str(entry.name), settings.sample_key, to_scan)
    if entry.selection.barcodes and samples.rows_by_sample(adata, settings.sample_key):
        raise InputError(f"{entry.selection.barcodes} lists spots of several samples. Divide it.")
    size = bin_size_of(entry.bin_size)
    if isinstance(size, float) and may_hold_samples(
        entry.input, entry.coordinates, settings.sample_key
    ):
        adata = binned(adata, size, _unit(settings))
    return _with_facts(adata, entry.facts) if entry.facts else adata


def _with_facts(adata: AnnData, known: Mapping[str, str]) -> AnnData:
    obs = adata.obs.drop(columns=[name for name in adata.obs if plain(name) in known])
    facts = {name.replace("/", "_"): value for name, value in known.items()}
    return shallow(adata, obs=obs.assign(**facts).astype(dict.fromkeys(facts, "category")))


def _annotate(
    entry: Entry, merges: Mapping[str, str] | None, drops: Sequence[str], adata: AnnData
) -> pd.Series:
    path, sample = Path(str(entry.annotation)), entry.selection.sample or entry.name
    to_scan = scan_frame(path, entry.image, adata, _settings(entry))
    labels = read_annotation(path, adata.obs_names, spots.coordinates(adata), sample, to_scan)
    return relabel(labels, merges or {}, drops) if merges or drops else labels
