"""What tells the reader the meaning of a colour: legends and colour bars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize, to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tissuedomains.core.arrays import Floats, Ints, Pixels
from tissuedomains.core.errors import InputError
from tissuedomains.plotting.colours import UNLABELLED
from tissuedomains.plotting.page import MM_PER_POINT, Box, Sheet, rows_for, size_of, wrapped

# More entries than this cannot be told apart by colour.
MOST_ENTRIES = 60
# In units of the font's size.
SWATCH, SWATCH_GAP, COLUMN_GAP, ROW_GAP = 0.9, 0.45, 1.1, 0.35
BAR_WIDTH, BAR_LENGTH = 2.2, 28.0


def as_bytes(colours: Sequence[str]) -> Pixels:
    return (255 * to_rgba_array(colours)).round().astype(np.uint8)


@dataclass(frozen=True)
class Legend:
    colours: Mapping[str, str]

    def of(self, names: Sequence[str], codes: Ints) -> Pixels:
        """RGBA for each code of a name. The code -1 has no label."""
        return as_bytes([*(self.colours[name] for name in names), UNLABELLED])[codes]

    def _entry(self, sheet: Sheet) -> tuple[float, float]:
        names, em = wrapped(self.colours), sheet.font_size * MM_PER_POINT
        lines = np.mean([1.2 * name.count("\n") + 1.05 for name in names])
        return sheet.text_width(names) + (SWATCH + SWATCH_GAP + COLUMN_GAP) * em, float(
            lines + ROW_GAP
        ) * em

    def size(self, sheet: Sheet, *, width: float = 0, height: float = 0) -> tuple[float, float]:
        """The room that it needs, within this width or this height."""
        if not 0 < (count := len(self.colours)) <= MOST_ENTRIES:
            return 0, 0
        across, down = self._entry(sheet)
        rows = rows_for(count, max(int(width / across), 1)) if width else max(int(height / down), 1)
        columns = rows_for(count, rows)
        return columns * across, rows_for(count, columns) * down

    def draw(self, sheet: Sheet, ax: Axes, box: Box | None = None) -> None:
        """In the box, or else beside the axes."""
        if not 0 < len(self.colours) <= MOST_ENTRIES:
            return
        place: dict[str, Any]
        if box:
            width = box.width
            place = {"bbox_to_anchor": sheet.place(box), "bbox_transform": sheet.figure.transFigure}
        else:
            width = self.size(sheet, height=0.87 * size_of(ax)[1])[0]
            place = {"bbox_to_anchor": (1.02, 0.5)}
        ax.legend(
            [Patch(facecolor=colour, linewidth=0) for colour in self.colours.values()],
            wrapped(self.colours),
            loc="center left",
            ncols=round(width / self._entry(sheet)[0]),
            frameon=False,
            borderpad=0,
            borderaxespad=0,
            handlelength=SWATCH,
            handleheight=SWATCH,
            handletextpad=SWATCH_GAP,
            columnspacing=COLUMN_GAP,
            labelspacing=ROW_GAP,
            **place,
        )


@dataclass(frozen=True)
class ColourBar:
    label: str
    low: float
    high: float
    cmap: str | Colormap = "viridis"
    ends: tuple[str, str] | None = None
    """Words for the two ends, in place of numbers."""

    @property
    def mappable(self) -> ScalarMappable:
        if isinstance(self.cmap, str) and self.cmap not in colormaps:
            raise InputError(f"{self.cmap!r} is not a matplotlib colour map. Try 'viridis'.")
        ramp = colormaps.get_cmap(self.cmap).with_extremes(bad=UNLABELLED)
        return ScalarMappable(Normalize(self.low, max(self.high, self.low + 1e-9)), ramp)

    def of(self, values: Floats) -> Pixels:
        return self.mappable.to_rgba(np.ma.masked_invalid(values), bytes=True)

    def _ticks(self) -> dict[float, str]:
        if self.ends:
            return dict(zip((self.low, self.high), self.ends, strict=True))
        ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        slack = 1e-9 * (self.high - self.low)
        inside = [tick for tick in ticks if self.low - slack <= tick <= self.high + slack]
        return {tick: f"{tick:g}".replace("-", "−") for tick in inside}

    def size(self, sheet: Sheet, *, width: float = 0, height: float = 0) -> tuple[float, float]:
        length = max(BAR_LENGTH, sheet.text_width([self.label]))
        if width:
            return min(length, width), BAR_WIDTH + 2.5 * sheet.line
        labels = sheet.text_width(self._ticks().values())
        return BAR_WIDTH + labels + 1.8 * sheet.line, length

    def draw(self, sheet: Sheet, ax: Axes, box: Box | None = None) -> None:
        place: dict[str, Any] = {"ax": ax, "shrink": 0.7, "aspect": 14, "pad": 0.03}
        if box and box.width > box.height:
            bar = Box(box.left, box.top, box.width, BAR_WIDTH)
            place = {"cax": sheet.axes_at(bar), "orientation": "horizontal"}
        elif box:
            length = min(box.height, BAR_LENGTH)
            bar = Box(box.left, box.top + (box.height - length) / 2, BAR_WIDTH, length)
            place = {"cax": sheet.axes_at(bar)}
        drawn = ax.figure.colorbar(self.mappable, label=self.label, **place)
        drawn.set_ticks(list(ticks := self._ticks()), labels=list(ticks.values()))


type Key = Legend | ColourBar
