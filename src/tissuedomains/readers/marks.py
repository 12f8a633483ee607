"""Marks: the spots that a user has named, from tables, outlines and viewers' exports."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples, reading
from tissuedomains.core.progress import Progress
from tissuedomains.readers.annotation import LABEL_COLUMNS
from tissuedomains.readers.barcodes import barcode_column, count_matches, match_barcodes
from tissuedomains.readers.columns import SAMPLE_COLUMNS
from tissuedomains.readers.numerals import numbers
from tissuedomains.readers.outlines import (
    UNCLASSIFIED,
    Outlines,
    is_geojson,
    labels_inside,
    read_outlines,
)
from tissuedomains.readers.tables import find_column, open_file, plain, read_table
from tissuedomains.spatial.transforms import apply
from tissuedomains.spatial.units import spot_pitch

type Marks = str | os.PathLike[str] | pd.Series | pd.DataFrame | Mapping[Any, Any] | Collection[Any]
type Spots = Mapping[str, Sample]

NAME_COLUMNS = ("domain", "domain_marks", "name", "mark", "group", "class", *LABEL_COLUMNS)
# A line or a point marks the spots within this many spot spacings.
PEN = 0.75
# The quote that keeps a would-be formula text in the tables that we write.
GUARD = r"^'(?=[=+\-@])"


class Sample(NamedTuple):
    barcodes: pd.Index
    coordinates: Floats
    to_scan: Floats | None = None
    """From the coordinates to the pixels of the scan that outlines may be drawn on."""


def read_marks(source: Marks, spots: Spots, progress: Progress) -> pd.Categorical:
    """Each spot's name, for one sample after another. It is missing for an unmarked spot."""
    marks = pd.concat([pd.DataFrame(columns=["sample", "row", "name"]), *_marks(source, spots)])
    marks = marks.assign(name=_tidy(marks["name"])).dropna().drop_duplicates()
    if (is_blank := marks["name"].str.casefold() == UNCLASSIFIED).any():
        progress.note(
            f"{is_blank.sum():,} spots are marked {UNCLASSIFIED!r}, so they were not used."
        )
    if (marks := marks[~is_blank]).empty:
        raise InputError("The marks give no spot a name. Fill in the column domain.")
    if len(twice := marks[marks.duplicated(["sample", "row"], keep=False)]):
        sample, row, _ = twice.iloc[0]
        names = twice["name"][(twice["sample"] == sample) & (twice["row"] == row)]
        raise InputError(
            f"The marks give the spot {spots[sample].barcodes[row]!r} the names "
            f"{examples(names)}. Keep one name for each spot; {len(twice):,} rows disagree."
        )
    ends = np.cumsum([0, *(len(one.barcodes) for one in spots.values())])
    rows = marks["sample"].map(dict(zip(spots, ends, strict=False))) + marks["row"]
    names = pd.Categorical(marks["name"], _in_order(source, marks["name"].unique()))
    codes = np.full(ends[-1], -1)
    codes[rows.to_numpy(int)] = names.codes
    return pd.Categorical.from_codes(codes, names.categories)


def _marks(source: Marks, spots: Spots) -> Iterator[pd.DataFrame]:
    """Tables of sample, row and name."""
    match source:
        case str() | os.PathLike():
            yield from _from_file(Path(source).expanduser(), spots)
        case pd.DataFrame():
            yield from _from_table(source.reset_index(names="").astype(object), spots, "the table")
        case pd.Series():
            barcodes = source.index.get_level_values(-1)
            table = pd.DataFrame({"barcode": barcodes, "domain": source.to_numpy(object)})
            if source.index.nlevels > 1:
                table["sample"] = source.index.get_level_values(0)
            yield from _from_table(table, spots, "the marks")
        case Mapping() if _is_by_sample(source, spots):
            for sample, own in source.items():
                yield from _marks(own, _only(str(sample), spots, "the marks"))
        case Mapping():
            # Either barcodes to names, or names to lists of barcodes.
            pairs = pd.Series(dict(source), dtype=object)
            if pairs.map(pd.api.types.is_list_like).any():
                barcodes = pairs.map(list).explode().dropna()
                pairs = pd.Series(barcodes.index, barcodes.array)
            yield from _marks(pairs, spots)
        case list() | tuple() if all(isinstance(one, str | os.PathLike) for one in source):
            for one in source:
                yield from _marks(one, spots)
        case _:
            raise InputError(
                f"Marks cannot be a {type(source).__name__} like this. Give a Series of names by "
                "barcode, the name of a column of obs, or a file."
            )


def _is_by_sample(source: Mapping[Any, Any], spots: Spots) -> bool:
    if all(isinstance(own, pd.Series | pd.DataFrame | Mapping | Path) for own in source.values()):
        return True
    return all(str(name) in spots and Path(str(own)).is_file() for name, own in source.items())


def _only(sample: str, spots: Spots, source: object) -> Spots:
    for spelling in (str, plain):
        if found := {
            name: own for name, own in spots.items() if spelling(name) == spelling(sample)
        }:
            return found
    raise InputError(
        f"There is no sample {sample!r}, which {source} names. The samples are "
        f"{examples(spots, 12)}."
    )


def _from_file(path: Path, spots: Spots) -> Iterator[pd.DataFrame]:
    stem = Path(path.name.removesuffix(".gz")).stem
    named = {stem: spots[stem]} if stem in spots else spots
    if is_geojson(path):
        # QuPath ends with a star the classes that it ignores.
        outlines = read_outlines(path)
        shapes = [pair for pair in outlines.shapes if not pair[1].endswith("*")]
        yield _from_outlines(outlines._replace(shapes=shapes), named)
        return
    table, selection = read_table(path), _selection_name(path)
    if selection is not None:
        table = _named_by_selection(table, selection)
    if selection is not None and find_column(table, ["x"]) is not None:
        yield _from_outlines(Outlines(path, _polygons(table, path)), named)
        return
    if any(count_matches(one.barcodes, table.columns[:2]) for one in named.values()):
        table = read_table(path, header=False).rename(columns={2: "sample"}).rename(columns=str)
    has_samples = find_column(table, SAMPLE_COLUMNS) is not None
    yield from _from_table(table, spots if has_samples else named, path)


def _selection_name(path: Path) -> str | None:
    """Xenium Explorer names a selection in a comment on the first line."""
    with reading(path, "a table"), open_file(path) as file:
        line = file.readline(1000).decode("utf-8-sig", "replace")
    found = re.match(r'"?#Selection[^:]*(?::(.*))?', line)
    return found and (found[1] or "").strip(' ,"\r\n')


def _named_by_selection(table: pd.DataFrame, selection: str) -> pd.DataFrame:
    """A selection's class names it if it has one. Its column Cluster is not the user's."""
    own = find_column(table, ["selection", "selection_name"])
    names = selections = pd.Series(selection, table.index) if own is None else own
    if (classes := find_column(table, ["class"])) is not None:
        names = classes.mask(classes.str.casefold() == UNCLASSIFIED).fillna(selections)
    return table.assign(domain=names, outline=selections)


def _polygons(table: pd.DataFrame, path: Path) -> list[tuple[Any, str]]:
    import shapely

    with reading(path, "Xenium Explorer's outlines"):
        corners = table.rename(columns=plain)[["x", "y"]].apply(numbers, source=path)
        groups = corners.groupby([table["outline"], table["domain"]])
        return [(shapely.Polygon(own.to_numpy()), name) for (_, name), own in groups]


def _from_outlines(outlines: Outlines, spots: Spots) -> pd.DataFrame:
    if len(spots) > 1:
        raise InputError(
            f"{outlines.path} does not say which sample its outlines are on. Name the file after "
            f"one of {examples(spots, 12)}."
        )
    ((sample, (_, coordinates, to_scan)),) = spots.items()
    placed = coordinates[np.isfinite(coordinates).all(axis=1), :2]
    if outlines.is_qupath and to_scan is not None:
        placed = apply(to_scan, placed)
    reach = PEN * spot_pitch(placed)
    areas = [(one if one.area else one.buffer(reach), name) for one, name in outlines.shapes]
    names = labels_inside(outlines._replace(shapes=areas), coordinates, to_scan).dropna()
    return pd.DataFrame({"sample": sample, "row": names.index, "name": names.array})


def _from_table(table: pd.DataFrame, spots: Spots, source: object) -> Iterator[pd.DataFrame]:
    everywhere = pd.Index([]).append([one.barcodes for one in spots.values()])
    key = barcode_column(table, everywhere)
    barcodes, samples = table.iloc[:, key], find_column(table, SAMPLE_COLUMNS)
    known = ("", "x", "y", barcodes.name, *([] if samples is None else [samples.name]))
    others = table.loc[:, ~table.columns.isin(known)]
    names = others.iloc[:, 0] if others.shape[1] == 1 else find_column(others, NAME_COLUMNS)
    if names is None:
        raise InputError(
            f"Expected the columns barcode and domain in {source}, and found "
            f"{examples(table.columns, 6)}."
        )
    marks = pd.DataFrame({"barcode": barcodes, "name": names}).dropna()
    marks["barcode"] = marks["barcode"].astype(str).str.strip()
    if samples is None or (len(spots) == 1 and samples[marks.index].nunique() <= 1):
        yield _placed(marks, spots, source)
        return
    # A spreadsheet's merged cells leave the sample in the first of its rows alone.
    for sample, own in marks.groupby(samples.ffill().fillna("").astype(str)):
        yield _placed(own, _only(re.sub(GUARD, "", str(sample)), spots, source), source)


def _placed(marks: pd.DataFrame, spots: Spots, source: object) -> pd.DataFrame:
    """Find each barcode in the one sample that has it."""
    listed = pd.Index(marks["barcode"].unique())
    found = pd.DataFrame(-1, listed, list(spots))
    for sample, (barcodes, *_) in spots.items():
        if count_matches(barcodes, listed):
            positions = match_barcodes(barcodes, listed, source)
            found.loc[listed[positions[positions >= 0]], sample] = np.flatnonzero(positions >= 0)
    hits = (found >= 0).sum(axis=1)
    if (hits == 0).any():
        raise InputError(
            f"{(hits == 0).sum():,} of the {len(listed):,} barcodes in {source} are unknown: "
            f"{examples(listed[hits == 0])}. The section has {examples(barcodes)}. "
            "Remove them, or check that the marks are from this sample."
        )
    if (hits > 1).any():
        raise InputError(
            f"Several samples have the barcodes {examples(listed[hits > 1])} of {source}. Add a "
            f"column sample, with one of {examples(spots, 12)}."
        )
    places = pd.DataFrame({"sample": found.idxmax(axis=1), "row": found.max(axis=1)})
    return places.loc[marks["barcode"]].assign(name=marks["name"].array)


def _tidy(names: pd.Series) -> pd.Series:
    """As text. Names that differ only in letter case are one, spelled as it first was."""
    codes, distinct = pd.factorize(names)
    spellings: dict[str, str] = {}
    texts = [spellings.setdefault(text.casefold(), text) or None for text in map(_text, distinct)]
    return pd.Series(np.array([*texts, None], object)[codes], names.index)


def _text(name: object) -> str:
    # A column of whole numbers turns to floats where it has gaps.
    is_whole = isinstance(name, float) and name.is_integer()
    return re.sub(GUARD, "", (f"{name:.0f}" if is_whole else str(name)).strip())


def _in_order(source: Marks, names: Sequence[str]) -> list[str]:
    """That of the user's categories, or else the natural one, in which L2 precedes L10."""
    ordered = sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name.lower()))
    if isinstance(source, pd.Series) and isinstance(source.dtype, pd.CategoricalDtype):
        ranks = {_text(name): rank for rank, name in enumerate(source.cat.categories)}
        ordered.sort(key=lambda name: ranks[name])
    return ordered
