"""Figures, titles and heat maps, with users' text kept as text."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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


def finish(figure: Figure, save: Destination) -> Figure:
    if save is not None:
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
