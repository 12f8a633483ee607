"""Measures of how well an image, placed one way, fits a section."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.images.tissue import Tissue
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.sampling import even_rows

# Tissue within this many pitches of a spot counts as sampled.
REACH = 1.5
# Detail is compared at this many spots at most.
PROBES = 50_000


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
    thumbnail: Floats | None = None
    """The colours of Space Ranger's own picture under each spot."""
    thumbnail_is_brightfield: bool = False


def fine_agreement(values: Floats, reference: Floats, seen: Bools, graph: Graph) -> float:
    """The best rank correlation of two columns' differences from their neighbours.

    Broad patterns match by chance, or by symmetry. Spot-to-spot detail matches only in place.
    """
    rows = np.flatnonzero(seen)[even_rows(int(seen.sum()), PROBES)]
    weights = graph.neighbour_mean[rows]
    totals = np.maximum(weights @ seen, 1e-9)[:, None]

    def detail(columns: Floats) -> Floats:
        # Rounding must not give a constant column a pattern of its own.
        centred = (columns - columns[rows[0]]) * seen[:, None]
        differences = centred[rows] - weights @ centred / totals
        return _unit_columns(np.column_stack([_ranks(column) for column in differences.T]))

    return float(np.abs(detail(values).T @ detail(reference)).max())


def _ranks(values: Floats) -> Floats:
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - sizes / 2)[codes]


def patchiness(values: Floats, graph: Graph) -> float:
    """The correlation of each spot's value with its neighbours' mean."""
    own, near = _unit_columns(np.column_stack([values, graph.neighbour_mean @ values])).T
    return float(own @ near)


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
    from scipy import ndimage

    shape = np.array(tissue.mask.shape[::-1])
    zoom = shape / np.array(size)
    cells = (centres[even_rows(len(centres), PROBES)] + 0.5) * zoom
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
