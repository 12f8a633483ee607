"""Measures of how well an image, placed one way, fits a section."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.images.tissue import Tissue
from tissuedomains.spatial.graph import Graph

# Tissue within this many pitches of a spot counts as sampled.
REACH = 1.5


@dataclass(frozen=True)
class Witnesses:
    """What is known of the spots, to compare an image with."""

    coordinates: Floats
    graph: Graph
    diameter: float
    pitch: float
    depths: Floats
    """Log counts of each spot. They follow the density of nuclei."""
    components: Floats
    """Leading molecular components."""
    thumbnail: Floats | None
    """The colours of Space Ranger's own picture under each spot."""
    thumbnail_is_brightfield: bool


def fine_agreement(values: Floats, reference: Floats, seen: Bools, graph: Graph) -> float:
    """The best rank correlation of two columns' differences from their neighbours.

    Broad patterns match by chance, or by symmetry. Spot-to-spot detail matches only in place.
    """
    weights = graph.neighbour_mean[seen][:, seen]
    totals = np.maximum(weights.sum(axis=1), 1e-9)[:, None]

    def detail(columns: Floats) -> Floats:
        differences = columns[seen] - weights @ columns[seen] / totals
        ordered = np.sort(differences, axis=0)
        ranks = np.column_stack(
            [
                np.searchsorted(own, column, "left") + np.searchsorted(own, column, "right")
                for own, column in zip(ordered.T, differences.T, strict=True)
            ]
        )
        return _unit_columns(ranks.astype(float))

    return float(np.abs(detail(values).T @ detail(reference)).max())


def broad_agreement(values: Floats, components: Floats) -> float:
    """The share of the channels' variance that the molecular components explain."""
    targets = _unit_columns(values.astype(float))
    design = _unit_columns(components.astype(float))
    explained = design @ np.linalg.lstsq(design, targets)[0]
    return float(np.square(explained).sum() / max(np.square(targets).sum(), 1e-12))


def footprint(
    tissue: Tissue, centres: Floats, pitch: float, size: tuple[int, int]
) -> tuple[float, float]:
    """The share of the spots that lie on tissue, and of the tissue that lies near a spot."""
    shape = np.array(tissue.mask.shape[::-1])
    zoom = shape / np.array(size)
    cells = (centres + 0.5) * zoom
    x, y = np.clip(cells.astype(int), 0, shape - 1).T
    tissue_cells = np.argwhere(tissue.mask)[::3, ::-1] + 0.5
    distances = KDTree(cells).query(
        tissue_cells, distance_upper_bound=max(REACH * pitch * zoom[0], 3)
    )[0]
    return float(ndimage.binary_fill_holes(tissue.mask)[y, x].mean()), float(
        np.isfinite(distances).mean()
    )


def _unit_columns(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0)
    return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
