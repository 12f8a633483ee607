"""A small copy of a whole slide."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.parallel import thread_map
from tissuedomains.images.slide import Level, Slide

LONGEST_SIDE = 1536


class Overview:
    """Keeps every n-th pixel of the blocks read through `slide`.

    A scan without a pyramid is then not decoded a second time for its overview.
    """

    def __init__(self, slide: Slide) -> None:
        self._level = slide.coarsest_level(max(slide.size) / LONGEST_SIDE)
        self._stride = -(-max(self._level.width, self._level.height) // LONGEST_SIDE)
        self._kept: dict[tuple[int, int, int, int], Pixels] = {}
        watched = replace(self._level, read=self._read)
        levels = (watched if level is self._level else level for level in slide.levels)
        self.slide = replace(slide, levels=tuple(levels))

    def _read(self, rows: slice, columns: slice, channels: Sequence[int]) -> Pixels:
        pixels = self._level.read(rows, columns, channels)
        if tuple(channels) == self.slide.channels:
            step = self._stride
            top, left = (step // 2 - rows.start) % step, (step // 2 - columns.start) % step
            self._kept[_key(rows, columns)] = pixels[:, top::step, left::step].copy()
        return pixels

    def pixels(self) -> Pixels:
        """Channels × rows × columns."""
        level: Level = self._level
        blocks = level.blocks()
        unread = [block for block in blocks if _key(*block) not in self._kept]
        for _ in thread_map(lambda block: len(self._read(*block, self.slide.channels)), unread):
            pass
        across = -(-level.width // level.block[1])
        parts = [self._kept[_key(*block)] for block in blocks]
        joined = np.block([parts[start : start + across] for start in range(0, len(parts), across)])
        return np.nan_to_num(joined, nan=0, posinf=0, neginf=0)


def _key(rows: slice, columns: slice) -> tuple[int, int, int, int]:
    return rows.start, rows.stop, columns.start, columns.stop
