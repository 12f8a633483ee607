"""How the spots' coordinates relate to a scan's pixels, and to microns."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import Settings
from tissuedomains.images.opening import open_slide
from tissuedomains.images.orientation import Placement
from tissuedomains.images.placement import covers
from tissuedomains.images.registration import Registration, from_fiducials, from_images
from tissuedomains.images.slide import Slide, array_slide
from tissuedomains.readers.alignment import read_affine, read_fiducials
from tissuedomains.readers.bundled import bundled_picture, scale_factors, unit_in_microns
from tissuedomains.spatial.transforms import scaling

# Space Ranger's hires and lowres pictures have these longest sides.
BUNDLED_SIDES = {"hires": 2000, "lowres": 600}
XENIUM_MICRONS_PER_PIXEL = 0.2125


def possible_zooms(
    slide: Slide, adata: AnnData, coordinates: Floats, settings: Settings
) -> list[float]:
    """Pixels for each coordinate unit: what is expected, and then what else is known to happen."""
    microns_per_pixel = settings.microns_per_pixel or slide.microns_per_pixel
    if settings.image_scale:
        return [settings.image_scale]
    if settings.coordinate_unit == "micron" or adata.uns.get(keys.IN_MICRONS):
        if microns_per_pixel is None:
            raise unknown_scale(slide)
        return [1 / microns_per_pixel]
    factors, longest = scale_factors(adata), max(slide.size)
    bundled = {
        name: zoom for name in BUNDLED_SIDES if (zoom := factors.get(keys.scale_factor(name)))
    }
    is_too_small = not covers(Placement(), coordinates, slide.size)
    likely = [
        zoom
        for name, zoom in bundled.items()
        if f"tissue_{name}_image" in Path(slide.name).name.lower()
        or (is_too_small and longest == BUNDLED_SIDES[name])
    ]
    derived = []
    if picture := bundled_picture(adata):
        derived.append(longest * picture.zoom / max(picture.pixels.shape[:2]))
    if microns_per_pixel:
        unit = unit_in_microns(adata, coordinates, settings)
        derived.append((unit or 1.0) / microns_per_pixel)
        if unit and settings.microns_per_pixel and is_too_small:
            likely.append(derived[-1])
    distinct: list[float] = []
    for zoom in (*likely, 1.0, *bundled.values(), *derived):
        if all(abs(zoom / other - 1) > 0.01 for other in distinct):
            distinct.append(zoom)
    return distinct


def unknown_scale(slide: Slide) -> InputError:
    return InputError(
        f"The scale of {slide.name} is unknown. Give --microns-per-pixel, or the microns between "
        "spots with --pitch."
    )


def register(slide: Slide, adata: AnnData, settings: Settings) -> Registration | None:
    """The map from the spots to `slide`, if the settings ask for one."""
    if settings.reference_image == "bundled":
        if (picture := bundled_picture(adata)) is None:
            raise InputError("The input has no bundled picture. Give --reference-image a file.")
        return from_images(array_slide(picture.pixels, picture.name), picture.zoom, slide)
    if settings.reference_image:
        with open_slide(settings.reference_image) as reference:
            return from_images(reference, settings.image_scale or 1.0, slide)
    if settings.fiducials:
        found = from_fiducials(*read_fiducials(Path(settings.fiducials)), settings.fiducials)
        return replace(found, matrix=found.matrix @ scaling(settings.image_scale or 1.0))
    if settings.affine:
        matrix = read_affine(Path(settings.affine))
        # Xenium Explorer's matrix takes the image to Xenium's pixels, and its cells are in microns.
        is_xenium = "imagealignment" in Path(settings.affine).name.lower()
        if (settings.affine_from or ("image" if is_xenium else "spots")) == "image":
            matrix = np.linalg.inv(matrix)
        zoom = settings.image_scale or (1 / XENIUM_MICRONS_PER_PIXEL if is_xenium else 1.0)
        return Registration(matrix @ np.diag([zoom, zoom, 1]), "affine")
    return None
