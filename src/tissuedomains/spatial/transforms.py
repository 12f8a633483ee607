"""Affine maps of the plane, as 3 × 3 matrices."""

import numpy as np

from tissuedomains.core.arrays import Floats


def apply(matrix: Floats, points: Floats) -> Floats:
    return points[:, :2] @ matrix[:2, :2].T + matrix[:2, 2]


def scaling(factor: float | Floats) -> Floats:
    """From an image's pixel centres to those of a copy resized by one factor, or two."""
    factors = np.broadcast_to(factor, 2)
    return np.vstack([np.column_stack([np.diag(factors), (factors - 1) / 2]), [0, 0, 1]])


def magnification(matrix: Floats) -> float:
    return float(np.sqrt(abs(np.linalg.det(matrix[:2, :2]))))


def similarity(sources: Floats, targets: Floats, *, mirrored: bool = False) -> tuple[Floats, float]:
    """The least-squares scale, rotation and shift, and the root mean square distance left."""
    flip = -1 if mirrored else 1
    design = np.column_stack([sources @ [1, flip * 1j], np.ones(len(sources))])
    turn, shift = np.linalg.lstsq(design, targets @ [1, 1j])[0]
    matrix = np.array(
        [
            [turn.real, -flip * turn.imag, shift.real],
            [turn.imag, flip * turn.real, shift.imag],
            [0, 0, 1],
        ]
    )
    return matrix, float(np.sqrt(np.square(apply(matrix, sources) - targets).sum(axis=1).mean()))
