"""Placing a section's spots on its image, and cutting their patches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.images.enhancement import enhance
from tissuedomains.images.evidence import Witnesses
from tissuedomains.images.opening import ImageSource, open_slide
from tissuedomains.images.orientation import Placement
from tissuedomains.images.overview import Overview
from tissuedomains.images.patches import on_image, read_patches
from tissuedomains.images.placement import check_placement, covers, judge, off_image
from tissuedomains.images.registration import Registration
from tissuedomains.images.slide import Slide, array_slide, find_channels
from tissuedomains.images.tissue import find_tissue
from tissuedomains.modalities.scales import possible_zooms, register
from tissuedomains.readers.bundled import bundled_picture, scale_factors, unit_in_microns
from tissuedomains.spatial import transforms
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.units import spot_pitch

DIAMETER_IN_PITCHES = 0.55
# A scan without a pyramid and with more pixels is not read beyond the spots once it has fitted.
COSTLY_PIXELS = 50_000_000


@dataclass(frozen=True)
class Section:
    """The usable spots of a section, and what the molecules say of them."""

    adata: AnnData
    rows: Ints
    coordinates: Floats
    guides: Callable[[], tuple[Graph, Floats]]
    """The graph, and each spot's log depth and leading components, to check a scan against."""


@dataclass(frozen=True)
class Sighting:
    """The spots that lie on an image, as it shows them."""

    slide: Slide
    seen: Bools
    centres: Floats
    patches: Floats
    """Seen spots × channels × side × side."""
    placement: Placement
    registration: Registration | None = None
    microns_per_pixel: float | None = None

    @property
    def matrix(self) -> Floats:
        """From the spots' coordinates to the image's pixels."""
        origin, *axes = self.placement.centres(np.eye(3, 2, -1), self.slide.size)
        placed = np.vstack([np.column_stack([*(axes - origin), origin]), [0, 0, 1]])
        return placed if self.registration is None else placed @ self.registration.matrix

    def record(self) -> dict[str, Any]:
        return {
            "source": self.slide.name,
            "is_scan": isinstance(self.slide.content, Path),
            "channels": [self.slide.channel_names[channel] for channel in self.slide.channels],
            "placement": asdict(self.placement),
            "registration": self.registration and asdict(self.registration),
            "matrix": self.matrix,
            "microns_per_pixel": self.microns_per_pixel,
        }


@dataclass(frozen=True)
class Cutter:
    coordinates: Floats
    diameter: float
    side: int
    settings: Settings
    progress: Progress

    def cut(self, slide: Slide, placement: Placement) -> Sighting:
        if not covers(placement, self.coordinates, slide.size):
            raise off_image(slide, self.coordinates, placement)
        source, settings = slide, self.settings
        if settings.enhance:
            stains = find_channels(settings.enhance, slide.channel_names, slide.name)
            source = enhance(slide, stains, settings.enhance_threshold, settings.enhance_width)
        centres = placement.centres(self.coordinates, slide.size)
        seen = on_image(centres, slide.size)
        width = self.diameter * placement.zoom
        patches = read_patches(source, centres[seen], width, self.side, self.progress)
        return Sighting(slide, seen, centres[seen], placement.turn(patches), placement)


@contextmanager
def sight(
    section: Section, source: ImageSource | None, side: int, settings: Settings, progress: Progress
) -> Iterator[Sighting | None]:
    """Find the spots on `source`, or else on the bundled picture. The image stays open."""
    if source is None and (settings.fiducials or settings.affine or settings.reference_image):
        raise InputError("Registration needs the scan to register to. Give it with --image.")
    picture = bundled_picture(section.adata)
    if source is None and picture is None:
        yield None
        return
    stated = settings.spot_diameter or scale_factors(section.adata).get(keys.SPOT_DIAMETER)
    diameter = stated or DIAMETER_IN_PITCHES * spot_pitch(section.coordinates)
    cutter = Cutter(section.coordinates, diameter, side, settings, progress)
    unit = unit_in_microns(section.adata, section.coordinates, settings)
    if source is not None:
        with open_slide(source) as whole:
            with progress.stage("image patches"):
                found = _on_scan(whole.select(settings.channels), section, cutter)
            by_spots = unit and unit / transforms.magnification(found.matrix)
            microns = settings.microns_per_pixel or by_spots or whole.microns_per_pixel
            yield _noting_unseen(replace(found, microns_per_pixel=microns), progress)
    elif picture:
        with progress.stage("image patches"):
            slide = array_slide(picture.pixels, picture.name).select(settings.channels)
            found = cutter.cut(slide, Placement(picture.zoom))
        unit = settings.microns_per_pixel or unit
        yield _noting_unseen(
            replace(found, microns_per_pixel=unit and unit / picture.zoom), progress
        )


def _noting_unseen(found: Sighting, progress: Progress) -> Sighting:
    if not found.seen.all():
        progress.note(f"{(~found.seen).sum():,} spots lie outside {found.slide.name}.")
    return found


def _on_scan(slide: Slide, section: Section, cutter: Cutter) -> Sighting:
    settings, diameter = cutter.settings, cutter.diameter
    if registration := register(slide, section.adata, settings):
        moved = transforms.apply(registration.matrix, section.coordinates)
        width = diameter * transforms.magnification(registration.matrix)
        cutter, zooms = replace(cutter, coordinates=moved, diameter=width), [1.0]
        if registration.residual is not None:
            cutter.progress.note(
                f"Registered {'a mirrored scan ' * registration.is_mirrored}by "
                f"{registration.n_points} {registration.method}, with a residual of "
                f"{registration.residual:.2f} pixels."
            )
    else:
        zooms = possible_zooms(slide, section.adata, section.coordinates, settings)
    if settings.orientation:
        found = cutter.cut(slide, Placement(zooms[0], settings.orientation))
    else:
        graph, guides = section.guides()
        witnesses = Witnesses(
            cutter.coordinates,
            graph,
            cutter.diameter,
            spot_pitch(cutter.coordinates),
            guides[:, 0],
            guides,
            *_thumbnail(section, diameter),
        )
        found = _checked(slide, cutter, zooms, witnesses)
    return replace(found, slide=slide, registration=registration)


def _thumbnail(section: Section, diameter: float) -> tuple[Floats | None, bool]:
    """The bundled picture's colours under the spots, and whether it is brightfield."""
    if (picture := bundled_picture(section.adata)) is None:
        return None, False
    small = array_slide(picture.pixels, picture.name)
    centres = Placement(picture.zoom).centres(section.coordinates, small.size)
    colours = read_patches(
        small, centres.clip(0, np.array(small.size) - 1), diameter * picture.zoom, 1
    )
    return colours[:, :, 0, 0], find_tissue(Overview(small).pixels()).is_brightfield


def _checked(slide: Slide, cutter: Cutter, zooms: list[float], witnesses: Witnesses) -> Sighting:
    expected, overview, found = Placement(zooms[0]), Overview(slide), None
    if covers(expected, cutter.coordinates, slide.size):
        found = cutter.cut(overview.slide, expected)
        is_costly = slide.levels[-1].width * slide.levels[-1].height > COSTLY_PIXELS
        colours = found.patches.mean(axis=(2, 3))
        if is_costly and judge(expected, found.seen, colours, witnesses).is_proven:
            return found
    placement = check_placement(overview, zooms, witnesses)
    if found is not None and placement == expected:
        return found
    cutter.progress.note(
        f"{slide.name} fits the spots with --orientation {placement.orientation} "
        f"--image-scale {placement.zoom:.6g}, so it was used that way."
    )
    return cutter.cut(slide, placement)
