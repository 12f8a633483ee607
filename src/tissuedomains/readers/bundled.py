"""The pictures and scale factors that Space Ranger bundles, as an AnnData holds them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.core.settings import Settings
from tissuedomains.readers.spots import slide_record
from tissuedomains.spatial.transforms import magnification
from tissuedomains.spatial.units import spot_pitch

VISIUM_PITCH_MICRONS = 100.0
FIDUCIAL_DIAMETER = "fiducial_diameter_fullres"


@dataclass(frozen=True)
class Picture:
    name: str
    pixels: Pixels
    zoom: float
    """Pixels for each unit of the coordinates."""


def scale_factors(adata: AnnData) -> dict[str, float]:
    factors = slide_record(adata).get(keys.SCALE_FACTORS, {})
    numeric = {
        name: value for name, value in factors.items() if np.asarray(value).dtype.kind in "iuf"
    }
    return {name: float(np.ravel(value)[0]) for name, value in numeric.items() if np.all(value > 0)}


def bundled_picture(adata: AnnData) -> Picture | None:
    """The sharpest picture that has a scale factor and is not blank."""
    images, factors = slide_record(adata).get(keys.IMAGES, {}), scale_factors(adata)
    for name in keys.BUNDLED_IMAGES:
        if images.get(name) is not None and keys.scale_factor(name) in factors:
            pixels = np.asarray(images[name])
            if pixels.size and (pixels != pixels[0, 0]).any():
                return Picture(f"the {name} picture", pixels, factors[keys.scale_factor(name)])
    return None


def microns_per_unit(adata: AnnData, coordinates: Floats) -> float | None:
    """The size of a coordinate unit, where the platform fixes it."""
    if adata.uns.get(keys.IN_MICRONS):
        return 1.0
    factors = scale_factors(adata)
    if keys.MICRONS_PER_PIXEL in factors:
        return factors[keys.MICRONS_PER_PIXEL]
    if FIDUCIAL_DIAMETER in factors and len(coordinates) > 20:
        return VISIUM_PITCH_MICRONS / spot_pitch(coordinates)
    return None


def unit_in_microns(adata: AnnData, coordinates: Floats, settings: Settings) -> float | None:
    """The size of a coordinate unit, as far as it is known without an image."""
    if settings.coordinate_unit == "micron":
        return 1.0
    if settings.pitch:
        return settings.pitch / spot_pitch(coordinates)
    return microns_per_unit(adata, coordinates)


def coordinate_scale(
    adata: AnnData, coordinates: Floats, settings: Settings, image: Mapping[str, Any]
) -> float | None:
    """The same, given the record of the image that was used."""
    if image.get("microns_per_pixel"):
        return image["microns_per_pixel"] * magnification(image["matrix"])
    return unit_in_microns(adata, coordinates, settings) or settings.microns_per_pixel
