"""Figures, titles and heat maps, with users' text kept as text."""

import warnings
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

Destination = str | PathLike[str] | None
MOST_NUMBERED_CELLS = 80


def new_figure(size: tuple[float, float], save: Destination) -> Figure:
    """A figure that is only saved stays out of pyplot, which would keep it open."""
    if save is not None:
        return Figure(figsize=size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def one_panel(ax: Axes | None, save: Destination) -> tuple[Any, Axes]:
    ax = ax or new_figure((7, 6), save).subplots()
    return ax.get_figure(root=True), ax


def panels(count: int, save: Destination) -> tuple[Figure, list[Axes]]:
    n_rows, n_columns = -(-count // 4), min(count, 4)
    figure = new_figure((3.5 * n_columns, 3.3 * n_rows), save)
    return figure, [figure.add_subplot(n_rows, n_columns, number + 1) for number in range(count)]


def legend(ax: Axes, names: Iterable[object], colours: Sequence[str]) -> None:
    marks, columns = [Patch(color=colour) for colour in colours], len(colours) // 21 + 1
    drawn = ax.legend(
        marks,
        map(str, names),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=columns,
        frameon=False,
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)


def finish(figure: Figure, save: Destination) -> Figure:
    if save is not None:
        with warnings.catch_warnings():
            # A name in a script that the font lacks is still right in the tables and the report.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(save, dpi=130)
    return figure


def set_title(ax: Axes, text: str) -> None:
    ax.set_title(text, parse_math=False, fontsize=10)


def heat_map(ax: Axes, table: pd.DataFrame, title: str, **style: Any) -> None:
    cells = ax.imshow(table.to_numpy(float), aspect="auto", **style)
    ax.set_xticks(range(table.shape[1]), table.columns.astype(str), parse_math=False)
    ax.set_yticks(range(table.shape[0]), table.index.astype(str), parse_math=False)
    if table.size <= MOST_NUMBERED_CELLS:
        for (row, column), value in np.ndenumerate(table.to_numpy(float)):
            is_dark = np.mean(cells.cmap(cells.norm(value))[:3]) < 0.5
            colour = "white" if is_dark else "black"
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour, fontsize=8)
    ax.figure.colorbar(cells, ax=ax, shrink=0.8)
    set_title(ax, title)
