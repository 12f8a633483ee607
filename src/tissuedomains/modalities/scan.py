"""Placing the spots on an image that the user gives, and cutting their patches."""

from dataclasses import dataclass
from pathlib import Path

from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.images.enhancement import enhance
from tissuedomains.images.evidence import Witnesses
from tissuedomains.images.orientation import Placement
from tissuedomains.images.overview import Overview
from tissuedomains.images.patches import on_image, read_patches
from tissuedomains.images.placement import check_placement, covers, judge, off_image
from tissuedomains.images.slide import Slide, find_channels
from tissuedomains.readers.bundled import bundled_picture, microns_per_unit, scale_factors

# Space Ranger's hires and lowres pictures have these longest sides.
BUNDLED_SIDES = {"hires": 2000, "lowres": 600}
# A scan without a pyramid and with more pixels is not read beyond the spots once it has fitted.
COSTLY_PIXELS = 50_000_000


@dataclass(frozen=True)
class Patches:
    pixels: Floats
    """Spots on the image × channels × side × side."""
    seen: Bools
    placement: Placement


@dataclass(frozen=True)
class Cutter:
    """Cuts one section's patches."""

    coordinates: Floats
    diameter: float
    side: int
    settings: Settings
    progress: Progress

    def cut(self, slide: Slide, placement: Placement) -> Patches:
        if not covers(placement, self.coordinates, slide.size):
            raise off_image(slide, self.coordinates, placement)
        if self.settings.enhance:
            stains = find_channels(self.settings.enhance, slide.channel_names, slide.name)
            slide = enhance(
                slide, stains, self.settings.enhance_threshold, self.settings.enhance_width
            )
        centres = placement.centres(self.coordinates, slide.size)
        seen = on_image(centres, slide.size)
        width = self.diameter * placement.zoom
        pixels = read_patches(slide, centres[seen], width, self.side, self.progress)
        return Patches(placement.turn(pixels), seen, placement)


def fitted_patches(
    slide: Slide, cutter: Cutter, zooms: list[float], witnesses: Witnesses
) -> Patches:
    expected, overview = Placement(zooms[0]), Overview(slide)
    patches = None
    if covers(expected, cutter.coordinates, slide.size):
        patches = cutter.cut(overview.slide, expected)
        coarsest = slide.levels[-1]
        if coarsest.width * coarsest.height > COSTLY_PIXELS:
            if judge(expected, patches.seen, patches.pixels.mean(axis=(2, 3)), witnesses).is_proven:
                return patches
    placement = check_placement(overview, zooms, witnesses)
    if patches is not None and placement == expected:
        return patches
    cutter.progress.note(
        f"{slide.name} fits the spots with --orientation {placement.orientation} "
        f"--image-scale {placement.zoom:.6g}, so it was used that way."
    )
    return cutter.cut(slide, placement)


def possible_zooms(
    slide: Slide, adata: AnnData, coordinates: Floats, settings: Settings
) -> list[float]:
    """Pixels for each coordinate unit: what is expected, and then what else is known to happen."""
    microns_per_pixel = settings.microns_per_pixel or slide.microns_per_pixel
    if settings.image_scale:
        return [settings.image_scale]
    if settings.coordinate_unit == "micron":
        if microns_per_pixel is None:
            raise InputError(
                f"{slide.name} does not state its pixel size. Give --microns-per-pixel."
            )
        return [1 / microns_per_pixel]
    factors, longest = scale_factors(adata), max(slide.size)
    bundled = {name: factors.get(keys.scale_factor(name)) for name in BUNDLED_SIDES}
    stated = [zoom for zoom in (1.0, *bundled.values()) if zoom]
    is_full_size = covers(Placement(), coordinates, slide.size)
    zooms = [
        zoom
        for name, zoom in bundled.items()
        if zoom
        and (
            f"tissue_{name}_image" in Path(slide.name).name.lower()
            or (longest == BUNDLED_SIDES[name] and not is_full_size)
        )
    ]
    derived = []
    if picture := bundled_picture(adata):
        derived.append(longest * picture.zoom / max(picture.pixels.shape[:2]))
    if microns_per_pixel:
        physical = (microns_per_unit(adata, coordinates) or 1.0) / microns_per_pixel
        if settings.microns_per_pixel and not is_full_size:
            zooms.append(physical)
        derived.append(physical)
    distinct: list[float] = []
    for zoom in (*zooms, *stated, *derived):
        if all(abs(zoom / other - 1) > 0.01 for other in distinct):
            distinct.append(zoom)
    return distinct
