"""How the spots' coordinates relate to a scan's pixels, and to microns."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.settings import Settings
from tissuedomains.images.opening import ImageSource, open_slide
from tissuedomains.images.orientation import Placement
from tissuedomains.images.placement import covers
from tissuedomains.images.registration import Registration, from_fiducials, from_images
from tissuedomains.images.slide import Slide, array_slide
from tissuedomains.readers.alignment import is_from_xenium_explorer, read_affine, read_fiducials
from tissuedomains.readers.bundled import (
    bundled_picture,
    scale_factors,
    unit_in_microns,
)
from tissuedomains.spatial.transforms import apply, magnification, scaling

# Space Ranger's hires and lowres pictures have these longest sides.
BUNDLED_SIDES = {"hires": 2000, "lowres": 600}
XENIUM_MICRONS_PER_PIXEL = 0.2125
MERSCOPE_MATRIX = "micron_to_mosaic_pixel_transform.csv"
# A map whose scale is further than this factor from the one that the files state is ruled out.
SCALE_SLACK = 1.3
IN_PIXELS = "taking their coordinates to be pixels, not microns"


def possible_zooms(
    slide: Slide, adata: AnnData, coordinates: Floats, settings: Settings
) -> list[float]:
    """Pixels for each coordinate unit: what is expected, and then what else is known to happen."""
    microns_per_pixel = settings.microns_per_pixel or slide.microns_per_pixel
    if settings.image_scale:
        return [settings.image_scale]
    if _is_in_microns(adata, settings):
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


def _is_in_microns(adata: AnnData, settings: Settings) -> bool:
    return settings.coordinate_unit == "micron" or bool(adata.uns.get(keys.IN_MICRONS))


def unknown_scale(slide: Slide) -> InputError:
    return InputError(
        f"The scale of {slide.name} is unknown. Give --microns-per-pixel, or the microns between "
        "spots with --pitch."
    )


def registrations(
    slide: Slide, adata: AnnData, coordinates: Floats, settings: Settings
) -> list[Registration]:
    """The maps from the spots to `slide` that the files may mean, likeliest first.

    Empty if the spots only need scaling. Files of points and matrices name no unit or origin.
    """
    if settings.reference_image:
        return [_by_landmarks(slide, adata, settings)]
    found = _stated(slide, adata, settings)
    if any(slide.corner) and not adata.uns.get(keys.TILED):
        zoom = 1.0 if found else possible_zooms(slide, adata, coordinates, settings)[0]
        found = found or [Registration(scaling(zoom), "the corner of the scanned area")]
        crop = np.array([[1, 0, -slide.corner[0]], [0, 1, -slide.corner[1]], [0, 0, 1]])
        found = [
            *(replace(one, matrix=crop @ one.matrix) for one in found),
            *(replace(one, reading="counting from the scanned area's corner") for one in found),
        ]
    unit = unit_in_microns(adata, coordinates, settings) if len(found) > 1 else None
    if unit and (microns := settings.microns_per_pixel or slide.microns_per_pixel):
        errors = (abs(np.log(magnification(one.matrix) * microns / unit)) for one in found)
        found = list(compress(found, (error < np.log(SCALE_SLACK) for error in errors))) or found
    on_it = [
        one for one in found if covers(Placement(), apply(one.matrix, coordinates), slide.size)
    ]
    return on_it or found[:1]


def expected_matrix(
    source: ImageSource | None, adata: AnnData, coordinates: Floats, settings: Settings
) -> Floats | None:
    """From the spots to a scan's pixels, as far as is known before the scan has been checked."""
    if source is None or isinstance(source, np.ndarray):
        return None
    with open_slide(source) as slide:
        found = registrations(slide, adata, coordinates, settings)
        zoom = 1.0 if found else possible_zooms(slide, adata, coordinates, settings)[0]
        placed = Placement(zoom, settings.orientation or "as-is").matrix(slide.size)
    return placed @ found[0].matrix if found else placed


def _by_landmarks(slide: Slide, adata: AnnData, settings: Settings) -> Registration:
    if settings.reference_image != "bundled":
        with open_slide(str(settings.reference_image)) as reference:
            return from_images(reference, settings.image_scale or 1.0, slide)
    if (picture := bundled_picture(adata)) is None:
        raise InputError("The input has no bundled picture. Give --reference-image a file.")
    return from_images(array_slide(picture.pixels, picture.name), picture.zoom, slide)


def _stated(slide: Slide, adata: AnnData, settings: Settings) -> list[Registration]:
    if not (settings.fiducials or settings.affine):
        path = slide.content if isinstance(slide.content, Path) else Path()
        is_mosaic = path.name.startswith("mosaic") and not settings.image_scale
        if is_mosaic and (beside := path.with_name(MERSCOPE_MATRIX)).is_file():
            return [
                Registration(read_affine(beside), "affine"),
                Registration(np.eye(3), "affine", reading=IN_PIXELS),
            ]
        return []
    path = Path(str(settings.fiducials or settings.affine)).expanduser()
    if settings.fiducials:
        own = xenium = from_fiducials(*read_fiducials(path), path)
    else:
        matrix = read_affine(path)
        maps = {"spots": matrix, "image": np.linalg.inv(matrix)}
        own, xenium = (Registration(maps[settings.affine_from or end], "affine") for end in maps)
    # Xenium Explorer aligns an image to Xenium's own pixels, and Xenium's cells are in microns.
    is_xenium = is_from_xenium_explorer(path)
    zoom = 1 / adata.uns.get(keys.XENIUM_PIXEL, XENIUM_MICRONS_PER_PIXEL)
    if settings.image_scale:
        return [_zoomed(xenium if is_xenium else own, settings.image_scale)]
    if is_xenium:
        return [_zoomed(xenium, zoom), replace(xenium, reading=IN_PIXELS)]
    if not _is_in_microns(adata, settings):
        return [own]
    return [own, replace(_zoomed(xenium, zoom), reading=f"reading {path} as Xenium Explorer's")]


def _zoomed(registration: Registration, zoom: float) -> Registration:
    return replace(registration, matrix=registration.matrix @ np.diag([zoom, zoom, 1]))
