"""Tables as heat maps and as stacked bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.transforms import blended_transform_factory

from tissuedomains.core.errors import InputError
from tissuedomains.plotting.legends import ColourBar, Key, Legend
from tissuedomains.plotting.page import MARGIN, TALLEST, TWO_COLUMNS, Box, Sheet, size_of, wrapped

MOST_NUMBERED_CELLS = 100
MOST_NAMES = 400
GAP = 2.5
TREE_WIDTH = 7.0


def heat_map(
    sheet: Sheet,
    table: pd.DataFrame,
    bar: ColourBar,
    *,
    numbered: bool = True,
    tree: bool = False,
    labels: tuple[str, str] = ("", ""),
) -> Axes:
    """With `tree`, like rows lie together beside their dendrogram. `labels` name the axes."""
    branches = None
    if tree and len(table) > 1:
        order, branches = _dendrogram(table)
        table = table.iloc[order]
    numbered &= table.size <= MOST_NUMBERED_CELLS
    cell = sheet.text_width(["−0.00"]) + 1.5 if numbered else 1.15 * sheet.line
    tree_width = 0 if branches is None else TREE_WIDTH
    ax, key_box = _framed(
        sheet, table.index, table.columns, cell * table.shape[1], bar, labels, tree_width
    )
    values, scale = table.to_numpy(float, na_value=np.nan), bar.mappable
    edges = (np.arange(size + 1) - 0.5 for size in values.shape[::-1])
    ax.pcolormesh(*edges, values, cmap=scale.cmap, vmin=bar.low, vmax=bar.high)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if numbered and size_of(ax)[0] >= 0.85 * cell * table.shape[1]:
        is_dark = bar.of(values.ravel())[:, :3].mean(axis=1).reshape(values.shape) < 128
        for row, column in np.argwhere(np.isfinite(values)):
            text = f"{values[row, column]:z.2f}".replace("-", "−")
            colour = "white" if is_dark[row, column] else "black"
            ax.text(column, row, text, ha="center", va="center_baseline", color=colour)
    if branches is not None:
        # The caller's axes have no room beside them, so there the tree stands inside.
        if sheet.borrowed:
            ax.set_xlim(right=1.1 * table.shape[1] - 0.5)
        share = 0.08 if sheet.borrowed else TREE_WIDTH / size_of(ax)[0]
        branches[..., 0] = branches[..., 0] * share + (0.915 if sheet.borrowed else 1)
        beside = blended_transform_factory(ax.transAxes, ax.transData)
        style: Any = {"colors": "black", "linewidths": 0.5, "clip_on": False, "transform": beside}
        ax.add_collection(LineCollection(list(branches), **style), autolim=False)
    bar.draw(sheet, ax, key_box)
    return ax


def _dendrogram(table: pd.DataFrame) -> tuple[list[int], np.ndarray]:
    """The rows' order, and each branch's corners as (height from 0 to 1, row)."""
    from scipy.cluster.hierarchy import dendrogram, linkage

    tree = dendrogram(linkage(table.fillna(0), "average", optimal_ordering=True), no_plot=True)
    heights = np.array(tree["dcoord"]) / max(np.max(tree["dcoord"]), 1e-9)
    order, rows = tree["leaves"], (np.array(tree["icoord"]) - 5) / 10
    if order[0] > order[-1]:
        order, rows = order[::-1], len(order) - 1 - rows
    return order, np.stack([heights, rows], axis=-1)


def stacked_bars(
    sheet: Sheet, shares: pd.DataFrame, legend: Legend, labels: tuple[str, str]
) -> None:
    """A bar for each row, with a part for each column."""
    ax, key_box = _framed(sheet, shares.index, None, 50, legend, labels)
    ends = shares.fillna(0).to_numpy(float).cumsum(axis=1)
    starts = np.hstack([np.zeros((len(ends), 1)), ends[:, :-1]])
    parts = [
        [(x, row + y) for x, y in ((start, -0.4), (end, -0.4), (end, 0.4), (start, 0.4))]
        for row in range(len(ends))
        for start, end in zip(starts[row], ends[row], strict=True)
    ]
    faces = [legend.colours[str(name)] for name in shares.columns] * len(ends)
    ax.add_collection(PolyCollection(parts, facecolors=faces, linewidths=0), autolim=False)
    ax.set_xlim(0, 1)
    ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    legend.draw(sheet, ax, key_box)


def _framed(
    sheet: Sheet,
    rows: Sequence[object],
    columns: Sequence[object] | None,
    wanted: float,
    key: Key,
    labels: tuple[str, str],
    spare: float = 0,
) -> tuple[Axes, Box | None]:
    """Axes about `wanted` wide with these names along them, and the box for their key."""
    down, across = wrapped(rows), wrapped([] if columns is None else columns)
    if not 0 < max(len(down), len(across)) <= MOST_NAMES:
        raise InputError(
            f"This figure holds 1 to {MOST_NAMES} rows and columns, and the table has "
            f"{len(down):,} and {len(across):,}. Choose some."
        )
    key_box = None
    if sheet.borrowed:
        (ax,) = sheet.given(1)
        width = 0.7 * size_of(ax)[0]
    else:
        pitch = sheet.line * (0.3 + _lines(down))
        wanted *= _lines(across)
        height = max(pitch * len(down), 20)
        left = MARGIN + sheet.text_width(down) + 1 + 1.3 * sheet.line * bool(labels[1])
        key_width, key_height = key.size(
            sheet, height=max(sheet.height or 0, 1.4 * height, 60) - 2 * MARGIN
        )
        if key_width > TWO_COLUMNS / 3:
            key_width, key_height = key.size(sheet, height=(sheet.height or TALLEST) - 2 * MARGIN)
        right = spare + GAP + key_width + MARGIN
        width = (sheet.width or min(left + max(wanted, 20) + right, TWO_COLUMNS)) - left - right
    turned = bool(across) and (sheet.text_width(across) + 0.6) * len(across) > width
    if not sheet.borrowed:
        names = sheet.text_width(across) + 1 if turned else sheet.line * 1.3
        below = MARGIN + names + 1.2 * sheet.line * bool(labels[0])
        page = sheet.open(
            left + width + right, max(MARGIN + height + below, key_height + 2 * MARGIN)
        )
        height = page.height - MARGIN - below
        left, top = page.left + left, page.top + MARGIN
        ax = sheet.axes_at(Box(left, top, width, height))
        top += max(height - key_height, 0) / 2
        key_box = Box(left + width + spare + GAP, top, key_width, key_height) if key_width else None
        _shrink_to_fit(
            ax,
            sheet,
            width / len(across) / _lines(across) if turned else np.inf,
            height / len(down) / _lines(down),
        )
    ax.set(xlabel=labels[0], ylabel=labels[1], ylim=(len(down) - 0.5, -0.5))
    ax.set_yticks(range(len(down)), down)
    if across:
        ax.set_xticks(range(len(across)), across, rotation=90 * turned)
        ax.set_xlim(-0.5, len(across) - 0.5)
    return ax, key_box


def _lines(names: Sequence[str]) -> int:
    return max((name.count("\n") + 1 for name in names), default=1)


def _shrink_to_fit(ax: Axes, sheet: Sheet, across: float, down: float) -> None:
    """Names that would overlap get smaller."""
    for axis, room in ((ax.xaxis, across), (ax.yaxis, down)):
        if room < 0.8 * sheet.line:
            axis.set_tick_params(labelsize=sheet.font_size * room / (0.8 * sheet.line))
