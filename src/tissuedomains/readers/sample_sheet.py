"""A sample sheet: one row for each sample, with its files and what is known of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.columns import coordinate_columns
from tissuedomains.readers.numerals import numbers, share_of_numbers
from tissuedomains.readers.selection import EACH_PIECE, Selection
from tissuedomains.readers.tables import TABLE_SUFFIXES, find_column, plain, read_table, suffix

INPUT_COLUMNS = ("input", "inputs", "path")
NAME_COLUMNS = ("sample", "sample_id", "sample_name", "name")
FILE_COLUMNS = ("coordinates", "image", "annotation")
FILE_SETTINGS = ("fiducials", "affine", "reference_image", "exclude_spots")
NUMBER_SETTINGS = ("microns_per_pixel", "pitch", "image_scale")
TEXT_SETTINGS = ("coordinate_unit", "orientation")
MODALITY = re.compile(r"modality[ _.:]+(.+)", re.IGNORECASE)
# A sheet of thousands of samples is smaller, and a table of counts is usually larger.
LARGEST_SHEET = 1_000_000


@dataclass(frozen=True)
class Entry:
    """One sample's inputs."""

    input: Path
    coordinates: Path | None = None
    image: Path | None = None
    annotation: Path | None = None
    modalities: Mapping[str, str] = field(default_factory=dict)
    name: str | None = None
    selection: Selection = field(default_factory=Selection)
    bin_size: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    facts: Mapping[str, str] = field(default_factory=dict)
    is_named: bool = False
    """Whether the user chose the name."""

    @property
    def files(self) -> dict[str, str]:
        given = {**vars(self), **vars(self.selection)}
        paths = {name: str(path) for name, path in given.items() if isinstance(path, Path)}
        return paths | {f"modality {name}": source for name, source in self.modalities.items()}


def read_sample_sheet(path: Path) -> list[Entry] | None:
    """None if the file is no sample sheet. Its paths start from its own folder."""
    if (
        not path.is_file()
        or suffix(path) not in TABLE_SUFFIXES
        or path.stat().st_size > LARGEST_SHEET
    ):
        return None
    table = read_table(path, only=[*INPUT_COLUMNS, *NAME_COLUMNS, *FILE_COLUMNS])
    named = set(map(plain, table.columns))
    inputs = find_column(table, INPUT_COLUMNS)
    # A fly has a gene called path, and a section's folder may be called 151673.
    has_inputs = inputs is not None and (share_of_numbers(inputs) < 1 or inputs.dropna().is_unique)
    if not (has_inputs or (named & set(NAME_COLUMNS) and named & set(FILE_COLUMNS))):
        return None
    if coordinate_columns(read_table(path, text=False)):
        return None
    if not has_inputs:
        raise InputError(f"{path} looks like a sample sheet. Give it a column called input.")
    table = read_table(path).drop(columns="", errors="ignore")
    if (repeated := table.columns.map(plain).duplicated()).any():
        raise InputError(f"{path} has the column {examples(table.columns[repeated])} twice.")
    for name in (name for name in table.columns if plain(name) in NUMBER_SETTINGS):
        table[name] = numbers(table[name], path)
    entries = [_entry(row.dropna(), number + 1, path) for number, row in table.iterrows()]
    names = pd.Index([entry.name for entry in entries if entry.name])
    if not names.is_unique:
        raise InputError(
            f"{path} lists the sample {examples(names[names.duplicated()])} more than once. Give "
            "each section its own name, and what they share in a donor column."
        )
    return entries


def _entry(row: pd.Series, number: int, sheet: Path) -> Entry:
    cells = {plain(name): value for name, value in row.items()}

    def take(*names: str) -> Any:
        return next((cells.pop(name) for name in names if name in cells), None)

    def located(text: str) -> Path:
        path = sheet.parent / Path(text).expanduser()
        return path if path.exists() else sheet.parent / text.replace("\\", "/")

    def take_file(*names: str) -> Path | None:
        return located(str(text)) if (text := take(*names)) else None

    if (source := take_file(*INPUT_COLUMNS)) is None:
        raise InputError(f"Row {number} of {sheet} has no input. Fill it in, or delete the row.")
    modalities = {}
    for match in filter(None, map(MODALITY.fullmatch, row.index)):
        text = take(plain(match[0]))
        is_field = text.startswith(("obs:", "obsm:"))
        modalities[match[1].lower()] = text if is_field else str(located(text))
    settings = {name: take(name) for name in NUMBER_SETTINGS if name in cells}
    settings |= {name: take(name).lower() for name in TEXT_SETTINGS if name in cells}
    for name in (name for name in FILE_SETTINGS if name in cells):
        settings[name] = take(name) if cells[name] == "bundled" else str(take_file(name))
    piece = str(take("piece") or "").lower().removesuffix(".0")
    if piece and piece != EACH_PIECE and not (piece.isdecimal() and int(piece)):
        raise InputError(f"piece in {sheet} is a number from 1, or {EACH_PIECE}, not {piece!r}.")
    coordinates, image, annotation = map(take_file, FILE_COLUMNS)
    name = take(*NAME_COLUMNS)
    return Entry(
        source,
        coordinates,
        image,
        annotation,
        modalities,
        name and str(name),
        Selection(
            outline=take_file("outline"), barcodes=take_file("barcodes"), piece=piece or None
        ),
        take("bin_size"),
        settings,
        {column: str(value) for column, value in cells.items()},
        bool(name),
    )
