"""Domains' outlines as the GeoJSON that QuPath imports."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from contourpy import contour_generator
from pyarrow import compute

from tissuedomains.analysis.geometry import Territory
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.spatial.transforms import apply, magnification

# What stands before a point that continues a ring, starts a hole, or starts a polygon.
JOINTS = ("],[", "]],[[", "]]],[[[")


def annotations(ground: Territory, colours: Mapping[str, str], matrix: Floats) -> str:
    """One annotation for each label that has any area. `matrix` maps the spots' coordinates."""
    decimals = max(2 - int(np.floor(np.log10(ground.pixel * magnification(matrix)))), 0)
    features = []
    for code, (name, colour) in enumerate(colours.items()):
        if not (inside := ground.codes == code).any():
            continue
        points, joints = _trace(inside)
        points = apply(matrix, points * ground.pixel + ground.origin).round(decimals)
        geometry = f'{{"type": "MultiPolygon", "coordinates": {_nested(points, joints)}}}'
        classification = {"name": name, "color": list(bytes.fromhex(colour[1:]))}
        about = json.dumps({"objectType": "annotation", "classification": classification})
        features.append(f'{{"type": "Feature", "properties": {about}, "geometry": {geometry}}}')
    return f'{{"type": "FeatureCollection", "features": [{", ".join(features)}]}}'


def _trace(inside: Bools) -> tuple[Floats, Ints]:
    """The corners of all rings in turn, in pixels, and which of `JOINTS` leads to each."""
    rows, columns = (np.flatnonzero(inside.any(axis=axis))[[0, -1]] for axis in (1, 0))
    window = np.pad(inside[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1], 1)
    tracer = contour_generator(z=window, fill_type="ChunkCombinedOffsetOffset", corner_mask=False)
    chunks: Any = tracer.filled(0.5, 2)
    (points,), (rings,), (polygons,) = chunks
    joints = np.zeros(len(points), np.int8)
    joints[rings[:-1]] = 1
    joints[rings[polygons[:-1]]] = 2
    steps = np.sign(np.diff(points, axis=0))
    is_corner = np.concatenate([[True], (steps[1:] != steps[:-1]).any(axis=1), [True]])
    is_corner[rings[:-1]] = is_corner[rings[1:] - 1] = True
    return points[is_corner] + (columns[0] - 1, rows[0] - 1), joints[is_corner]


def _nested(points: Floats, joints: Ints) -> str:
    """Through Arrow, since a Python object for each point would take ten times as long."""
    x, y = (pa.array(axis).cast(pa.string()) for axis in points.T)
    pieces = compute.binary_join_element_wise(pa.array(JOINTS).take(joints), x, ",", y, "")
    text = compute.binary_join(pa.ListArray.from_arrays([0, len(pieces)], pieces), "")[0].as_py()
    return f"[[[[{text.removeprefix(JOINTS[-1])}]]]]"
