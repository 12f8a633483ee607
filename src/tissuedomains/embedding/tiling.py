"""Two ways to describe spots with a network: patch by patch, or in one pass over the tissue."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import n_threads, spans
from tissuedomains.core.progress import Progress
from tissuedomains.images.patches import pixel_shares, spots_by_block
from tissuedomains.images.regions import read_padded, resized_level
from tissuedomains.images.slide import Level, Slide

if TYPE_CHECKING:
    from tissuedomains.embedding.network import Network

CELL = 16
# A convolutional network sees tiles of one of these sides, with margins that are thrown away.
SIDES, MARGIN = range(256, 1153, 32), 64
WINDOW_SHARES = (0.25, 0.5, 1.0)
# The pictures on which half precision is tried.
N_SAMPLES, SAMPLE_SIDE = 4, 192
POOLING_VALUES = 1 << 22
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

    def pictures(self, level: Level, corners: Ints, side: int) -> Floats:
        """Batch × 3 × side × side, from x, y corners."""
        batch = np.empty((len(corners), 3, side, side), np.float32)
        for picture, (x, y) in zip(batch, corners, strict=True):
            pixels = read_padded(level, y, x, side, self.slide.channels)
            np.divide(pixels, np.float32(self.white), out=picture)
        return batch.clip(0, 1, out=batch)

    def sample(self, scale: float, side: int) -> Floats:
        """Pictures around a few spots."""
        level, centres = self.at(scale)
        rows = ((np.arange(N_SAMPLES) + 0.5) / N_SAMPLES * len(centres)).astype(int)
        return self.pictures(level, (centres[rows] - side / 2).astype(int), side)


def patch_by_patch(
    scan: Scan, network: "Network", side: int, scale: float, progress: Progress
) -> Floats:
    level, centres = scan.at(scale)
    corners = np.rint(centres - side / 2).astype(int)
    network.choose_precision(network.penultimate, scan.sample(scale, side))
    batches = spans(len(corners), max(network.batch_pixels // side**2, 1))
    pictures = _ahead(lambda batch: scan.pictures(level, corners[batch], side), batches)
    return np.vstack([network.penultimate(one) for one in progress.track(pictures, len(batches))])


def single_pass(
    scan: Scan, network: "Network", window: float, scale: float, progress: Progress
) -> Floats:
    """Each stage's mean activation in nested windows. Each stage and window weighs the same."""
    widths = network.stage_widths()

    def describe(pictures: Floats) -> Floats:
        return network.stages(pictures, pictures.shape[-1] // CELL)

    network.choose_precision(describe, scan.sample(scale, network.tile or SAMPLE_SIDE))
    sides, margin = ([network.tile], 0) if network.tile else (SIDES, MARGIN)
    tiles = _Tiles(describe, sum(widths), sides, margin, CELL, network.batch_pixels)
    means = _pooled(scan, scale, tiles, [share * window for share in WINDOW_SHARES], progress)
    # The root evens out rectified activations, whose variance grows with their mean.
    evened = means if network.tile else np.sign(means) * np.sqrt(np.abs(means))
    return side_by_side([part for one in evened for part in np.hsplit(one, np.cumsum(widths)[:-1])])


def colour_baseline(scan: Scan, progress: Progress) -> Floats:
    """The mean and standard deviation of red, green and blue in a 100 µm square."""

    def describe(pictures: Floats) -> Floats:
        cells = np.hstack([pictures, pictures**2]).reshape(-1, 6, 64, 4, 64, 4)
        return np.moveaxis(cells.mean(axis=3).mean(axis=4), 1, 3)

    tiles = _Tiles(describe, 6, sides=[256], margin=0, cell=4, batch_pixels=256**2)
    (means,) = _pooled(scan, COLOUR_SCALE, tiles, [COLOUR_WINDOW], progress)
    return np.hstack([means[:, :3], np.sqrt(np.maximum(means[:, 3:] - means[:, :3] ** 2, 0))])


def side_by_side(parts: Sequence[Floats]) -> Floats:
    """Join matrices, each scaled to a total variance of one."""
    return np.hstack([part / np.sqrt(part.var(axis=0).sum() + np.float32(1e-20)) for part in parts])


@dataclass(frozen=True)
class _Tiles:
    describe: Callable[[Floats], Floats]
    """Pictures to batch × cells × cells × features, with `side // cell` cells."""
    n_features: int
    sides: Sequence[int]
    margin: int
    cell: int
    batch_pixels: int

    def cheapest_side(self, extent: Floats) -> int:
        return min(
            self.sides, key=lambda side: np.ceil(extent / (side - 2 * self.margin)).prod() * side**2
        )


def _pooled(
    scan: Scan, scale: float, tiles: _Tiles, windows: Sequence[float], progress: Progress
) -> Floats:
    """Windows × spots × features. Only the tiles under a window are described."""
    level, centres = scan.at(scale)
    size, reach = np.array([level.width, level.height]), max(windows) / scale / 2
    origin = np.maximum(centres.min(axis=0) - reach, 0).astype(int)
    side = tiles.cheapest_side(np.minimum(centres.max(axis=0) + reach, size) - origin)
    cell, edge = side / (side // tiles.cell), tiles.margin // tiles.cell
    block = side // tiles.cell - 2 * edge
    width, height = np.ceil((size - origin) / cell).astype(int)
    places = np.tile(centres - origin, (len(windows), 1)) / cell
    halves = np.repeat(windows, len(centres))[:, None] / scale / cell / 2
    lows, highs = (ends.clip(0, (width, height)) for ends in (places - halves, places + halves))
    grid = replace(level, height=height, width=width, block=(block, block))
    blocks, members = zip(*spots_by_block(grid, lows, highs), strict=True)
    starts = np.array([(columns.start, rows.start) for rows, columns in blocks])
    corners = origin + np.rint(starts * cell).astype(int) - tiles.margin

    def pool(tile: tuple[int, Floats]) -> Floats:
        number, cells = tile
        inner = cells[edge : edge + block, edge : edge + block]
        return _shares_of(
            inner, *(ends[members[number]] - starts[number] for ends in (lows, highs))
        )

    batches = spans(len(corners), max(tiles.batch_pixels // side**2, 1))
    pictures = _ahead(lambda batch: scan.pictures(level, corners[batch], side), batches)
    described = chain.from_iterable(map(tiles.describe, pictures))
    shares = progress.track(_ahead(pool, enumerate(described)), len(corners))
    means = np.zeros((len(lows), tiles.n_features), np.float32)
    for rows, share in zip(members, shares, strict=True):
        means[rows] += share
    return means.reshape(len(windows), len(centres), -1)


def _shares_of(cells: Floats, lows: Floats, highs: Floats) -> Floats:
    """Windows × features: what a square of cells adds to the mean between x, y corners."""
    values, shares = cells.reshape(-1, cells.shape[2]), []
    for part in spans(len(lows), POOLING_VALUES // len(values)):
        across, down = (pixel_shares(lows[part, i], highs[part, i], len(cells), 1) for i in (0, 1))
        shares.append((down.mT * across).reshape(len(down), -1) @ values)
    return np.vstack(shares)


def _ahead[Task, Result](work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """`map`, on threads that keep a few tasks ahead, and so work while the network runs."""
    count = n_threads()
    if count == 1:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(count) as threads:
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            pending.append(threads.submit(work, task))
            if len(pending) > count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
