"""Spots as pixels. This takes a time that follows the pixels, however many spots there are."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from tissuedomains.core.arrays import Floats, Ints, Pixels
from tissuedomains.core.parallel import spans
from tissuedomains.spatial.transforms import magnification

STAMPS_AT_A_TIME = 2_000_000
# A disc of fewer pixels' radius would only pale if its rim were smoothed.
SMALLEST_SMOOTHED = 4.0


@dataclass(frozen=True)
class Cover:
    owners: Ints
    """For each pixel its nearest spot, or -1 if none is within the radius."""
    opacity: Pixels | None
    """How much of each pixel its spot covers. None for all of it."""


def cover(centres: Floats, radius: float, shape: tuple[int, int]) -> Cover:
    """Discs that give way to each other. `centres` are in pixels, with x first."""
    radius = min(radius, max(shape) / 2)
    is_smooth = radius >= SMALLEST_SMOOTHED
    # A centre can lie anywhere in its pixel.
    owners = _nearest(centres, radius + 1.2 * is_smooth, shape)
    if not is_smooth:
        return Cover(owners, None)
    x, y = (np.append(own - 0.5, -1e9).astype(np.float32).take(owners) for own in centres.T)
    x -= np.arange(shape[1], dtype=np.float32)
    y -= np.arange(shape[0], dtype=np.float32)[:, None]
    inside = np.float32(radius + 0.5) - np.sqrt(x * x + y * y)
    return Cover(owners, (255 * inside.clip(0, 1, out=inside)).astype(np.uint8))


def _nearest(centres: Floats, reach: float, shape: tuple[int, int]) -> Ints:
    """Stamp every spot's disc from the rim inwards, so that the nearest spot stamps last."""
    steps = math.floor(reach)
    pad = 2 * steps + 1
    height, width = shape[0] + 2 * pad, shape[1] + 2 * pad
    x, y = centres.T
    near = (x >= -steps) & (x < shape[1] + steps) & (y >= -steps) & (y < shape[0] + steps)
    spots = np.flatnonzero(near).astype(np.int32)
    places = (y[spots] + pad).astype(np.intp) * width + (x[spots] + pad).astype(np.intp)
    down, across = np.mgrid[-steps : steps + 1, -steps : steps + 1].reshape(2, -1)
    distances = np.hypot(down, across)
    order = np.argsort(-distances, kind="stable")[(distances > reach).sum() :]
    offsets = (down * width + across)[order]
    owners = np.full(height * width, -1, np.int32)
    for span in spans(len(offsets), STAMPS_AT_A_TIME // (len(spots) + 1) + 1):
        owners.put(offsets[span, None] + places, spots)
    return np.ascontiguousarray(owners.reshape(height, width)[pad:-pad, pad:-pad])


def painted(covered: Cover, colours: Pixels, behind: Image.Image | None = None) -> Pixels:
    """RGBA pixels, from an RGBA colour for each spot."""
    words = np.ascontiguousarray(colours).view(np.uint32)[:, 0]
    pixels = np.append(words, np.uint32(0)).take(covered.owners)[..., None].view(np.uint8)
    if covered.opacity is not None:
        pixels[..., 3] = pixels[..., 3].astype(np.uint16) * covered.opacity // 255
    if behind is None:
        return pixels
    return np.array(Image.alpha_composite(behind, Image.fromarray(pixels)))


def warped(picture: Pixels, matrix: Floats, shape: tuple[int, int]) -> Image.Image:
    """An RGB picture on white, moved by a `matrix` that starts from its pixels' centres."""
    step = max(round(1 / magnification(matrix)), 1)
    small = Image.fromarray(np.ascontiguousarray(picture)).reduce(step)
    back = (np.linalg.inv(matrix)[:2] + np.array([0, 0, 0.5])) / step
    moved = small.transform(
        shape[::-1],
        Image.Transform.AFFINE,
        back.ravel().tolist(),
        Image.Resampling.BILINEAR,
        fillcolor="white",
    )
    return moved.convert("RGBA")
