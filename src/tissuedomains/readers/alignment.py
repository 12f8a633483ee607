"""Fiducial pairs and affine matrices."""

from pathlib import Path

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.readers.numerals import as_numbers, numbers
from tissuedomains.readers.tables import find_column, read_table

# The spot's x and y, then the image's. The last set is Xenium Explorer's key points.
FIDUCIAL_COLUMNS = (
    ("x", "y", "image_x", "image_y"),
    ("spot_x", "spot_y", "image_x", "image_y"),
    ("source_x", "source_y", "target_x", "target_y"),
    ("fixedx", "fixedy", "alignmentx", "alignmenty"),
)


def is_from_xenium_explorer(path: Path) -> bool:
    """It saves `NAME_imagealignment.csv`, or a matrix and key points in `NAME_alignment_files`."""
    name, folder = path.name.lower(), path.absolute().parent
    if "imagealignment" in name or folder.name.lower().endswith("alignment_files"):
        return True
    if name == "matrix.csv" and (folder / "keypoints.csv").is_file():
        path = folder / "keypoints.csv"
    return find_column(read_table(path), ["alignmentx"]) is not None


def read_fiducials(path: Path) -> tuple[Floats, Floats]:
    """Points in the spots' coordinates, and the same points in the image's pixels."""
    table = read_table(path)
    for names in FIDUCIAL_COLUMNS:
        columns = [column for name in names if (column := find_column(table, [name])) is not None]
        if len(columns) == len(names):
            values = _complete(pd.concat(columns, axis=1), path)
            break
    else:
        if table.shape[1] != 4 or as_numbers(table.columns.to_series(), path).isna().any():
            raise InputError(
                f"{path} has the columns {examples(table.columns, 6)}. Name them x and y for the "
                "spots' coordinates, and image_x and image_y for the image's pixels."
            )
        values = _complete(read_table(path, header=False), path)
    return values[:, :2], values[:, 2:]


def read_affine(path: Path) -> Floats:
    table = read_table(path, header=False)
    if as_numbers(table.iloc[0], path).isna().all():
        table = table.iloc[1:]
    values = _complete(table, path)
    matrix = np.vstack([values, [0, 0, 1]]) if values.shape == (2, 3) else values
    if matrix.shape != (3, 3) or not np.allclose(matrix[2], [0, 0, 1]):
        raise InputError(
            f"{path} is not an affine matrix. Give two rows of three numbers, or three rows of "
            "which the last is 0, 0, 1."
        )
    if np.linalg.cond(matrix[:2, :2]) > 100:
        raise InputError(f"The matrix in {path} flattens the section to a line. Check its numbers.")
    return matrix


def _complete(table: pd.DataFrame, path: Path) -> Floats:
    values = np.column_stack([numbers(table.iloc[:, i], path) for i in range(table.shape[1])])
    if not np.isfinite(values).all():
        raise InputError(f"{path} has empty or infinite cells. Fill in every number.")
    return values
