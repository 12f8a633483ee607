"""The picture that goes behind a result: a small copy of its scan, or the bundled one."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.images.opening import ImageSource, open_slide
from tissuedomains.images.overview import Overview
from tissuedomains.images.slide import COLOUR_NAMES, Slide, array_slide
from tissuedomains.readers.bundled import bundled_picture
from tissuedomains.spatial.transforms import scaling

MOST_CHANNELS = 8
# Blue, green, magenta, yellow, cyan, orange, red and grey, as fluorescence is usually shown.
STAIN_COLOURS = np.array(
    [
        [0, 0.3, 1],
        [0, 1, 0],
        [1, 0, 1],
        [1, 1, 0],
        [0, 1, 1],
        [1, 0.5, 0],
        [1, 0, 0],
        [0.6, 0.6, 0.6],
    ],
    np.float32,
)


@dataclass(frozen=True)
class Picture:
    planes: Pixels
    """Rows × columns × channels, 8-bit."""
    names: list[str]
    matrix: Floats
    """From the spots' coordinates to these pixels."""

    @property
    def rgb(self) -> Pixels:
        if len(self.names) == 1 or tuple(self.names) == COLOUR_NAMES:
            return np.broadcast_to(self.planes, (*self.planes.shape[:2], 3))
        return (self.planes @ STAIN_COLOURS[: len(self.names)]).clip(0, 255).astype(np.uint8)


def preview(slide: Slide) -> dict[str, object]:
    """What a result's record of its image needs to show it later."""
    planes = Overview(slide).pixels()[:MOST_CHANNELS]
    if planes.dtype != np.uint8:
        is_colour = slide.channel_names == COLOUR_NAMES
        tops = np.percentile(planes, 99.7, axis=None if is_colour else (1, 2), keepdims=True)
        planes = (255 * (planes / np.maximum(tops, 1e-30)).clip(0, 1)).astype(np.uint8)
    return {"preview": np.ascontiguousarray(planes.transpose(1, 2, 0)), "size": list(slide.size)}


def keep_picture(adata: AnnData, image: ImageSource, key: str = "domain") -> None:
    """Store a small copy of the scan that `find_domains` used, for the figures to show."""
    if record := adata.uns[key].get("image"):
        with open_slide(image) as slide:
            record |= preview(slide.select(list(adata.uns[key]["settings"]["channels"])))


def verdict(adata: AnnData, image: Mapping[str, Any]) -> dict[str, Floats]:
    """For a fit that looked for an image and recorded `image`: where the bundled picture lies.

    The matrix is empty if it was left out. Verdicts of several sections can be joined.
    """
    bundled = bundled_picture(adata)
    if bundled is None or image.get("source", bundled.name) != bundled.name:
        return {}
    return {_fingerprint(bundled.pixels): np.asarray(image.get("matrix", ()), float)}


def _fingerprint(pixels: Pixels) -> str:
    return f"{zlib.crc32(np.ascontiguousarray(pixels[::8, ::8]).data):08x}"


def picture_of(adata: AnnData, key: str) -> Picture | None:
    record = adata.uns[key] if isinstance(adata.uns.get(key), Mapping) else {}
    image = record.get("image", {})
    if "preview" in image:
        planes = image["preview"]
        reduction = scaling(np.array(planes.shape[1::-1]) / image["size"])
        return Picture(
            planes, list(image["channels"][: planes.shape[2]]), reduction @ image["matrix"]
        )
    if (bundled := bundled_picture(adata)) is None:
        return None
    # The fit may have found the picture turned, or not to fit at all.
    usual = image["matrix"] if image.get("source") == bundled.name else scaling(bundled.zoom)
    matrix = record.get(keys.PICTURES, {}).get(_fingerprint(bundled.pixels), usual)
    if not np.size(matrix):
        return None
    slide = array_slide(bundled.pixels, bundled.name)
    planes = np.asarray(preview(slide)["preview"])
    reduction = scaling(np.array(planes.shape[1::-1]) / slide.size)
    return Picture(planes, list(slide.channel_names[: planes.shape[2]]), reduction @ matrix)
