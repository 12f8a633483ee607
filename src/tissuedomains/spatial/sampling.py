"""Samples of spots that do not depend on the order of the rows."""

from collections.abc import Sequence

import numpy as np

from tissuedomains.core.arrays import Floats, Ints

WINDOW = 256
UNUSUAL_SHARE = 0.25
FEWEST_PER_SECTION = 50


def spread_sample(key: Floats, size: int) -> Ints:
    """At most `size` rows at even ranks of `key`, in rank order."""
    order = np.argsort(key, kind="stable")
    if len(order) <= size:
        return order
    return order[np.linspace(0, len(order) - 1, size).astype(int)]


def sample_sizes(sizes: Sequence[int], total: int) -> list[int]:
    """Equal shares of `total` for each section. What a small one cannot use goes to the rest."""
    ascending = np.sort(sizes)
    shares = (total - np.cumsum(ascending) + ascending) / np.arange(len(sizes), 0, -1)
    return np.minimum(sizes, max(int(shares.max()), FEWEST_PER_SECTION)).tolist()


def pooled_sample(sections: Sequence[Floats], total: int) -> Floats:
    """Rows of each section, in an order given by their values."""
    sizes = sample_sizes([len(one) for one in sections], total)
    pairs = zip(sections, sizes, strict=True)
    rows = np.vstack([one[spread_sample(one[:, 0], size)] for one, size in pairs], dtype=np.float32)
    return rows[np.argsort(rows[:, 0], kind="stable")]


def even_rows(n_rows: int, size: int) -> Ints:
    """At most `size` rows. In `curve_order` they cover the tissue evenly."""
    return np.linspace(0, n_rows - 1, min(size, n_rows)).round().astype(int)


def window_rows(values: Floats, size: int) -> Ints:
    """About `size` rows in runs. In `curve_order` each run is a compact window of the tissue.

    Most are evenly spaced. The rest are those least like any taken, so that rare tissue is there.
    """
    if len(values) <= max(size, 2 * WINDOW):
        return np.arange(len(values))
    count, n_windows = max(size // WINDOW, 2), len(values) // WINDOW
    means = values[: n_windows * WINDOW].reshape(n_windows, WINDOW, -1).mean(1, np.float32)
    chosen = even_rows(n_windows, count - int(UNUSUAL_SHARE * count)).tolist()
    gaps = np.full(n_windows, np.inf)
    for turn in range(count):
        chosen += [gaps.argmax()] * (turn == len(chosen))
        gaps = np.minimum(gaps, np.square(means - means[chosen[turn]]).sum(axis=1))
    return (np.unique(chosen)[:, None] * WINDOW + np.arange(WINDOW)).ravel()


def curve_order(coordinates: Floats) -> Ints:
    """Rows along a Z-order curve. Neighbours are then close in memory, which is much faster."""
    places = coordinates[:, :2] - coordinates[:, :2].min(axis=0)
    cells = (places * ((2**24 - 1) / (places.max() or 1))).astype(np.uint32)
    spread = sum(((np.arange(4096, dtype=np.uint64) >> bit) & 1) << 2 * bit for bit in range(12))
    x, y = (np.take(spread, axis & 4095) | np.take(spread, axis >> 12) << 24 for axis in cells.T)
    return np.argsort(x | y << 1, kind="stable")
