"""Saving a figure in a further format."""

from pathlib import Path

from matplotlib.figure import Figure


def finish(figure: Figure, save: Path) -> None:
    figure.savefig(save)
