"""An image of any size, read a block at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.errors import InputError, examples

BLOCK = 512
COLOUR_NAMES = ("red", "green", "blue")


@dataclass(frozen=True)
class Level:
    """One resolution of a slide."""

    height: int
    width: int
    read: Callable[[slice, slice, Sequence[int]], Pixels]
    """Rows, columns and channels to channels × rows × columns. Threads may call it at once."""
    block: tuple[int, int] = (BLOCK, BLOCK)
    """Reads on this grid decode nothing twice."""

    def blocks(self) -> list[tuple[slice, slice]]:
        rows, columns = self.block
        return [
            (slice(y, min(y + rows, self.height)), slice(x, min(x + columns, self.width)))
            for y in range(0, self.height, rows)
            for x in range(0, self.width, columns)
        ]


@dataclass(frozen=True)
class Slide:
    name: str
    levels: tuple[Level, ...]
    """Finest first."""
    channel_names: tuple[str, ...]
    channels: tuple[int, ...]
    """The channels in use."""
    microns_per_pixel: float | None = None
    content: Path | Pixels | None = None
    """The file or array, by which a cache knows it."""
    corner: tuple[int, int] = (0, 0)
    """Where a scanner's file has this scanned area, on its canvas of the whole glass."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height at full resolution."""
        return self.levels[0].width, self.levels[0].height

    def coarsest_level(self, downsample: float) -> Level:
        """The smallest level that is reduced no more than `downsample` times."""
        enough = [one for one in self.levels if self.size[0] / one.width <= downsample * 1.01]
        return (enough or [self.levels[0]])[-1]

    def select(self, wanted: Sequence[str]) -> Self:
        if not wanted:
            return self
        return replace(self, channels=find_channels(wanted, self.channel_names, self.name))


def find_channels(wanted: Sequence[str], names: Sequence[str], source: str) -> tuple[int, ...]:
    """Positions of channels given by name, in any letter case, or by number from 1."""
    found = []
    for channel in wanted:
        matches = [i for i, name in enumerate(names) if name.casefold() == channel.casefold()]
        if not matches and channel.isdecimal() and 1 <= int(channel) <= len(names):
            matches = [int(channel) - 1]
        if len(matches) != 1:
            raise InputError(
                f"{source} has {len(matches) or 'no'} channels called {channel!r}. Choose among "
                f"{examples(names, 60)}, or by number from 1 to {len(names)}."
            )
        found += matches
    return tuple(sorted(set(found)))


def new_slide(
    name: str,
    levels: Sequence[Level],
    n_channels: int,
    names: Sequence[str] = (),
    microns_per_pixel: float | None = None,
) -> Slide:
    if len(names) != n_channels:
        names = [""] * n_channels
    named = tuple(own or f"channel {number}" for number, own in enumerate(names, start=1))
    return Slide(name, tuple(levels), named, tuple(range(n_channels)), microns_per_pixel)


def array_level(planes: Pixels) -> Level:
    """A level over channels × rows × columns, in memory or mapped from disk."""
    _, height, width = planes.shape
    return Level(height, width, lambda rows, cols, channels: planes[:, rows, cols][list(channels)])


def array_slide(pixels: Pixels, name: str) -> Slide:
    """A picture whose shortest axis, if it has three, is its channels."""
    pixels = np.asarray(pixels)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "buif" or not pixels.size:
        raise InputError(f"{name} has the shape {pixels.shape}. Give rows × columns × channels.")
    pixels = np.atleast_3d(pixels)
    channel_axis = 2 - int(np.argmin(pixels.shape[::-1]))
    planes = np.moveaxis(pixels, channel_axis, 0)
    if channel_axis == 2 and len(planes) == 4 and (planes[3] == planes[3].flat[0]).all():
        planes = planes[:3]  # An opaque alpha channel.
    is_colour = channel_axis == 2 and len(planes) == 3
    slide = new_slide(name, [array_level(planes)], len(planes), COLOUR_NAMES * is_colour)
    return replace(slide, content=pixels)
