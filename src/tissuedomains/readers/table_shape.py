"""Where a table's columns and its header are, from its first rows."""

import csv
import re
from collections import Counter

from tissuedomains.readers.numerals import NUMBER

SEPARATORS = ("\t", ";", ",", "|", " ")
COMMENT = re.compile(r"#[ #]|#.*[:=]")

type Rows = list[list[str]]


def split_lines(lines: list[str]) -> tuple[str, Rows]:
    """The separator, and the cells."""
    data = [line for line in lines if not COMMENT.match(line.lstrip('"'))]
    separator = max(SEPARATORS, key=lambda candidate: _fit(data, candidate))
    return separator, list(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _fit(lines: list[str], separator: str) -> float:
    """How well `separator` cuts the lines into rows of one width."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    lines_that_agree = max(widths.values(), default=0)
    # Labels contain spaces, so a space separates only when nothing else does.
    return lines_that_agree / 4 if separator == " " else lines_that_agree


def find_header(rows: Rows) -> tuple[int, int] | None:
    """The header's row and the first row of data. None if there is no table."""
    rows = [[] if row and COMMENT.match(row[0]) else row for row in rows]
    if (start := _first_row(rows)) is None:
        return None
    if _heads_numbers(rows, start + 1):
        first, second = rows[start], rows[start + 1]
        if not second[0].strip():
            return start, start + 2  # Units, under the names.
        if not all(first[1:]) and all(second):
            return start + 1, start + 2  # Groups of columns, above the names.
    return start, start + 1


def _first_row(rows: Rows) -> int | None:
    """Skip empty rows and titles: rows with only their first cell filled."""
    filled = [index for index, row in enumerate(rows) if any(map(str.strip, row))]
    widths = Counter(len(rows[index]) for index in filled)
    for index in filled:
        row, usual = rows[index], widths.most_common(1)[0][0]
        if usual == 1 or (any(map(str.strip, row[1:])) and len(row) >= usual - 1):
            return index
    return None


def _heads_numbers(rows: Rows, index: int) -> bool:
    """Whether this row has no number, and some text of it stands above nothing but numbers."""
    below = [row for row in rows[index + 1 :] if any(row)]
    if len(below) < 2 or any(map(NUMBER.fullmatch, rows[index])):
        return False
    return any(
        name and all(map(NUMBER.fullmatch, cells))
        for name, *cells in zip(rows[index], *below, strict=False)
    )
