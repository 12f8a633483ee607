"""A figure's page: its size in millimetres, its type, and the files that it is saved to."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from tissuedomains.core.errors import InputError
from tissuedomains.plotting.glyphs import missing_glyphs_allowed
from tissuedomains.plotting.sizes import check_sizes

type Destination = str | PathLike[str] | Sequence[str | PathLike[str]] | None
type Targets = Axes | Iterable[Axes] | None

MM_PER_INCH, MM_PER_POINT = 25.4, 25.4 / 72
ONE_COLUMN, TWO_COLUMNS, TALLEST = 89.0, 180.0, 225.0
PRINT_DPI, SCREEN_DPI = 300, 150
MOST_PIXELS = 250_000_000
MARGIN = 1.5
FONT_SIZE = 7.0
LONGEST_LINE = 40
# Journals ask for Arial. Liberation Sans has its measures, and matplotlib brings DejaVu Sans.
FONTS, FALLBACK_FONT = ("Arial", "Liberation Sans"), "DejaVu Sans"
SAVING: Any = {
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "pdf.compression": 2,
    "savefig.bbox": None,
}
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.grid": False,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlepad": 3,
    "axes.labelpad": 2,
    "lines.linewidth": 1,
    "patch.linewidth": 0.5,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    **{
        f"{axis}tick.major.{name}": value
        for axis in "xy"
        for name, value in (("size", 2), ("width", 0.5), ("pad", 1.5))
    },
    **dict.fromkeys(
        [
            "axes.titlesize",
            "axes.labelsize",
            "legend.fontsize",
            "xtick.labelsize",
            "ytick.labelsize",
        ],
        "medium",
    ),
}


class Page(TypedDict, total=False):
    """The keywords of every plot. `td.pl.domains` describes them."""

    width: float | None
    height: float | None
    dpi: float | None
    font: str | None
    font_size: float | None
    show: bool | None
    save: Destination


@dataclass(frozen=True)
class Box:
    """A rectangle of the page, in millimetres from its top left corner."""

    left: float
    top: float
    width: float
    height: float

    def rows(self, *shares: float) -> list[Box]:
        edges = self.top + self.height * np.cumsum([0, *shares]) / sum(shares)
        return [Box(self.left, top, self.width, end - top) for top, end in pairwise(edges)]

    def columns(self, count: int) -> list[Box]:
        width = self.width / count
        return [Box(self.left + i * width, self.top, width, self.height) for i in range(count)]

    def inset(self, left: float, top: float, right: float, bottom: float) -> Box:
        return Box(
            self.left + left, self.top + top, self.width - left - right, self.height - top - bottom
        )


class PrintFigure(Figure):
    """However it is saved, it keeps its size and resolution, and its text stays editable."""

    resolution: float = PRINT_DPI

    def savefig(self, fname: Any, **options: Any) -> None:
        options.setdefault("dpi", self.resolution)
        with _settings(SAVING):
            super().savefig(fname, **options)


@contextmanager
def _settings(settings: Any) -> Iterator[None]:
    with matplotlib.rc_context(settings), missing_glyphs_allowed():
        yield


@dataclass
class Sheet:
    """What a plot draws on: a page of its own, or the caller's axes."""

    borrowed: list[Axes]
    simulated: bool = False
    width: float | None = None
    height: float | None = None
    dpi: float | None = None
    font: str | None = None
    font_size: float = FONT_SIZE
    show: bool | None = None
    save: Destination = None
    figure: Any = None
    region: Box | None = None
    """The part of a larger figure that this stands for."""

    def __post_init__(self) -> None:
        if self.region is None:
            check_sizes(vars(self))
        if self.borrowed:
            if self.width or self.height:
                raise InputError("ax has a size already. Give width and height, or ax.")
            self.figure = self.borrowed[0].get_figure(root=True)

    @property
    def line(self) -> float:
        """The height of a line of text, with its leading."""
        return 1.3 * self.font_size * MM_PER_POINT

    def text_width(self, texts: Iterable[str]) -> float:
        """The longest line's. Summing glyphs' widths is far quicker than laying text out."""
        font = get_font(findfont(FontProperties()))
        font.set_size(100, 72)
        lines = [line for text in texts for line in text.splitlines()]
        widths = {
            letter: font.load_char(ord(letter)).linearHoriAdvance / 65536 / 100
            if font.get_char_index(ord(letter))
            else 1.15
            for letter in set().union(*lines)
        }
        longest = max((sum(map(widths.__getitem__, line)) for line in lines), default=0)
        return longest * self.font_size * MM_PER_POINT

    def open(self, width: float, height: float, dpi: float = PRINT_DPI, layout: Any = None) -> Box:
        """Start the page at this size, unless another was asked for. Returns all but its footer."""
        if self.region:
            return self.region
        footer = self.line * self.simulated
        width, height = self.width or width, self.height or height + footer
        dpi = self.dpi or dpi
        if width * height * (dpi / MM_PER_INCH) ** 2 > MOST_PIXELS:
            raise InputError(
                f"{width:.0f} × {height:.0f} mm at {dpi:g} dpi is more than "
                f"{MOST_PIXELS // 10**6} million pixels. Lower the size or the resolution."
            )
        size = (width / MM_PER_INCH, height / MM_PER_INCH)
        if self.save is not None and not self.show:
            # It stays out of pyplot, which would keep it open.
            self.figure = PrintFigure(size, dpi, layout=layout)
        else:
            from matplotlib import pyplot

            self.figure = pyplot.figure(
                figsize=size, dpi=self.dpi or SCREEN_DPI, layout=layout, FigureClass=PrintFigure
            )
        self.figure.resolution = dpi
        if layout:
            self.figure.get_layout_engine().set(rect=(0, footer / height, 1, 1 - footer / height))
        return Box(0, 0, width, height - footer)

    def place(self, box: Box) -> tuple[float, float, float, float]:
        """As shares of the figure, from its bottom left corner."""
        if min(box.width, box.height) <= 0:
            raise InputError("The figure's text leaves no room. Enlarge it, or lower font_size.")
        width, height = self.figure.get_size_inches() * MM_PER_INCH
        bottom = height - box.top - box.height
        return box.left / width, bottom / height, box.width / width, box.height / height

    def axes_at(self, box: Box, **options: Any) -> Axes:
        return self.figure.add_axes(self.place(box), **options)

    def given(self, count: int) -> list[Axes]:
        if len(self.borrowed) != count:
            raise InputError(
                f"This figure has {count} panels, and ax has {len(self.borrowed)}. Give that "
                "many axes, or none."
            )
        return self.borrowed

    def grid(
        self, width: float, height: float, rows: int = 1, columns: int = 1, **grid: Any
    ) -> list[Axes]:
        """Axes that matplotlib fits around their labels, which takes a second drawing."""
        if self.borrowed:
            return self.given(rows * columns)
        self.open(width, height, layout="constrained")
        return list(self.figure.subplots(rows, columns, squeeze=False, **grid).flat)

    def part(self, box: Box) -> Sheet:
        return replace(self, simulated=False, width=box.width, height=box.height, region=box)


@contextmanager
def drawing(ax: Targets, simulated: bool = False, **page: Unpack[Page]) -> Iterator[Sheet]:
    """Draw in our style, then save and show."""
    borrowed = [] if ax is None else list(np.ravel(np.array(ax, object)))
    given: dict[str, Any] = {name: one for name, one in page.items() if one is not None}
    if borrowed:
        # The caller's figure has its type already.
        given.setdefault("font_size", matplotlib.rcParams["font.size"])
    sheet = Sheet(borrowed, simulated, **given)
    family = (
        matplotlib.rcParams["font.family"] if borrowed and not sheet.font else _family(sheet.font)
    )
    several = sheet.save if isinstance(sheet.save, list | tuple) else [sheet.save]
    paths = [_checked(path) for path in several if path]
    with _settings(STYLE | {"font.size": sheet.font_size, "font.family": family}):
        yield sheet
        if simulated:
            _mark_as_simulated(sheet)
        for path in paths:
            _save(sheet, path)
    if sheet.show:
        from matplotlib import pyplot

        pyplot.show()


def _family(font: str | None) -> list[str]:
    installed = fontManager.get_font_names()
    if font and font not in installed:
        raise InputError(f"matplotlib knows no font {font!r}. Install it, or choose another.")
    return [
        font or next((name for name in FONTS if name in installed), FALLBACK_FONT),
        FALLBACK_FONT,
    ]


def _checked(path: Any) -> Any:
    """An open file passes as it is."""
    if isinstance(path, str | PathLike) and not Path(path).parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Make it, or save elsewhere.")
    return path


def _mark_as_simulated(sheet: Sheet) -> None:
    style: Any = {"ha": "right", "color": "#555555"}
    if sheet.borrowed:
        ax = sheet.borrowed[-1]
        under = ax.xaxis.label if ax.axison else ax
        place = ((1, 0), (0, -2), ("axes fraction", under), "offset points")
        ax.annotate("(simulated data)", *place, va="top", size="small", **style)
    else:
        sheet.figure.text(0.995, 0.005, "(simulated data)", va="bottom", **style)


def _save(sheet: Sheet, path: Any) -> None:
    figure = sheet.figure
    options: dict[str, Any] = {"dpi": sheet.dpi or getattr(figure, "resolution", PRINT_DPI)}
    if str(path).lower().endswith(".png"):
        options["pil_kwargs"] = {"compress_level": 1}
    with _settings(SAVING):
        figure.savefig(path, **options)


def wrapped(names: Iterable[object]) -> list[str]:
    """Long names on up to three lines, so that they leave room for the data."""
    return [
        text
        if len(text) <= LONGEST_LINE
        else textwrap.fill(text, LONGEST_LINE, max_lines=3, placeholder="…")
        for text in map(str, names)
    ]


def size_of(ax: Axes) -> tuple[float, float]:
    """In millimetres."""
    scale = MM_PER_INCH / ax.figure.dpi
    return ax.bbox.width * scale, ax.bbox.height * scale


def set_title(ax: Axes, text: str) -> None:
    # A fixed height saves matplotlib's search for one.
    ax.set_title(text, y=1)


def rows_for(count: int, columns: int) -> int:
    return math.ceil(count / columns)
