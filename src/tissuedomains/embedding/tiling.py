"""Two ways to describe spots with a network: patch by patch, or in one pass over the tissue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tissuedomains.core.arrays import Floats
from tissuedomains.core.progress import Progress
from tissuedomains.images.patches import window_means
from tissuedomains.images.regions import read_padded, resized_level
from tissuedomains.images.slide import Level, Slide

if TYPE_CHECKING:
    from tissuedomains.embedding.network import Network

CELL = 16
# A convolutional network sees tiles of this side, and their margins are thrown away.
TILE, MARGIN = 1024, 64
WINDOW_SHARES = (0.25, 0.5, 1.0)
PATCH_BATCH_PIXELS = 800_000
COLOUR_WINDOW, COLOUR_SCALE = 100.0, 4.0


@dataclass(frozen=True)
class Scan:
    """A colour slide, with spots on it."""

    slide: Slide
    centres: Floats
    microns_per_pixel: float
    white: float

    def at(self, scale: float) -> tuple[Level, Floats]:
        """The slide at `scale` microns a pixel, and the spots there, from the pixels' corner."""
        level = resized_level(self.slide, scale / self.microns_per_pixel)
        return level, (self.centres + 0.5) * (level.width, level.height) / self.slide.size

    def picture(self, level: Level, top: int, left: int, side: int) -> Floats:
        pixels = read_padded(level, top, left, side, self.slide.channels) / np.float32(self.white)
        return np.broadcast_to(pixels.clip(0, 1), (3, side, side)).copy()


def patch_by_patch(
    scan: Scan, network: Network, side: int, scale: float, progress: Progress
) -> Floats:
    level, centres = scan.at(scale)
    corners = np.rint(centres - side / 2).astype(int)
    batches = np.array_split(corners, -(-len(corners) // max(PATCH_BATCH_PIXELS // side**2, 1)))
    return np.vstack(
        [
            network.penultimate(np.stack([scan.picture(level, y, x, side) for x, y in batch]))
            for batch in progress.track(batches, len(batches))
        ]
    )


def single_pass(
    scan: Scan, network: Network, window: float, scale: float, progress: Progress
) -> Floats:
    """Each stage's mean activation in nested windows. Each stage and window weighs the same."""
    side, margin = (network.tile, 0) if network.tile else (TILE, MARGIN)
    widths = [len(stage) for stage in network.stages(np.zeros((3, 224, 224), np.float32), 1)]
    windows = [share * window for share in WINDOW_SHARES]

    def describe(picture: Floats) -> Floats:
        return np.vstack(network.stages(picture, side // CELL))

    means = _pooled(scan, scale, _Tiles(describe, sum(widths), side, margin), windows, progress)
    # The root evens out rectified activations, whose variance grows with their mean.
    evened = means if network.tile else np.sign(means) * np.sqrt(np.abs(means))
    return side_by_side([part for one in evened for part in np.hsplit(one, np.cumsum(widths)[:-1])])


def colour_baseline(scan: Scan, progress: Progress) -> Floats:
    """The mean and standard deviation of red, green and blue in a 100 µm square."""

    def describe(picture: Floats) -> Floats:
        cells = np.vstack([picture, picture**2]).reshape(6, 64, 4, 64, 4)
        return cells.mean(axis=(2, 4))

    means = _pooled(scan, COLOUR_SCALE, _Tiles(describe, 6, 256, 0, 4), [COLOUR_WINDOW], progress)[
        0
    ]
    return np.hstack([means[:, :3], np.sqrt(np.maximum(means[:, 3:] - means[:, :3] ** 2, 0))])


def side_by_side(parts: Sequence[Floats]) -> Floats:
    """Join matrices, each scaled to a total variance of one."""
    return np.hstack([part / np.sqrt(part.var(axis=0).sum() + np.float32(1e-20)) for part in parts])


@dataclass(frozen=True)
class _Tiles:
    describe: Callable[[Floats], Floats]
    """A picture to features × cells × cells."""
    n_features: int
    side: int
    margin: int
    cell: int = CELL


def _pooled(
    scan: Scan, scale: float, tiles: _Tiles, windows: Sequence[float], progress: Progress
) -> Floats:
    """Windows × spots × features. The feature map is a level that is computed as it is read."""
    level, centres = scan.at(scale)
    cell, edge = tiles.cell, tiles.margin // tiles.cell
    # Starting the grid at the tissue saves a row and a column of tiles.
    origin = np.maximum(centres.min(axis=0) - max(windows) / scale / 2, 0).astype(int)

    def read(rows: slice, columns: slice, channels: Sequence[int]) -> Floats:
        top, left = origin[::-1] + np.array([rows.start, columns.start]) * cell - tiles.margin
        features = tiles.describe(scan.picture(level, top, left, tiles.side))
        return features[:, edge:, edge:][
            :, : rows.stop - rows.start, : columns.stop - columns.start
        ]

    width, height = -(-((level.width, level.height) - origin) // cell)
    block = tiles.side // cell - 2 * edge
    places = np.tile(centres - origin, (len(windows), 1)) / cell
    halves = np.repeat(windows, len(centres))[:, None] / scale / cell / 2
    cells = Level(height, width, read, (block, block))
    means = window_means(cells, tiles.n_features, places - halves, places + halves, progress)
    return means.reshape(len(windows), len(centres), -1)
