"""Placing a section's spots on its image, and cutting their patches."""

from collections.abc import Callable, Iterator, Sequence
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
from tissuedomains.images.placement import (
    MisfitError,
    best_reading,
    check_placement,
    covers,
    judge,
    moved,
    off_image,
)
from tissuedomains.images.registration import Registration
from tissuedomains.images.slide import Slide, array_slide, find_channels
from tissuedomains.images.tissue import find_tissue
from tissuedomains.modalities.scales import BUNDLED_SIDES, possible_zooms, registrations
from tissuedomains.readers.bundled import (
    FIDUCIAL_DIAMETER,
    Picture,
    bundled_picture,
    scale_factors,
    unit_in_microns,
)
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
        placed = self.placement.matrix(self.slide.size)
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
    section: Section,
    source: ImageSource | None,
    side: int,
    settings: Settings,
    progress: Progress,
    *,
    needed: bool = False,
) -> Iterator[Sighting | None]:
    """Find the spots on `source`, or else on the bundled picture. The image stays open.

    A bundled picture that does not fit is set aside, unless it is `needed`.
    """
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
        try:
            with progress.stage("image patches"):
                found = _on_bundled(picture, section, cutter, settings.channels)
        except MisfitError as misfit:
            if needed or settings.channels or settings.enhance:
                raise
            progress.note(f"The image was left out, since {misfit}")
            yield None
            return
        unit = settings.microns_per_pixel or unit
        microns = unit and unit / found.placement.zoom
        yield _noting_unseen(replace(found, microns_per_pixel=microns), progress)


def _noting_unseen(found: Sighting, progress: Progress) -> Sighting:
    if not found.seen.all():
        progress.note(f"{(~found.seen).sum():,} spots lie outside {found.slide.name}.")
    return found


def _witnesses(section: Section, diameter: float) -> Witnesses:
    graph, guides = section.guides()
    pitch = spot_pitch(section.coordinates)
    return Witnesses(section.coordinates, graph, diameter, pitch, guides[:, 0], guides)


def _on_bundled(
    picture: Picture, section: Section, cutter: Cutter, channels: Sequence[str] = ()
) -> Sighting:
    slide = array_slide(picture.pixels, picture.name).select(channels)
    if orientation := cutter.settings.orientation:
        return cutter.cut(slide, Placement(picture.zoom, orientation))
    witnesses, found = _witnesses(section, cutter.diameter), None
    if covers(expected := Placement(picture.zoom), cutter.coordinates, slide.size):
        found = cutter.cut(slide, expected)
        if judge(expected, found.seen, found.patches.mean(axis=(2, 3)), witnesses).is_beyond_doubt:
            return found
    # People copy one picture over the other, to stand in for one that they lack.
    factors = scale_factors(section.adata)
    names = [name for name, side in BUNDLED_SIDES.items() if not found or side == max(slide.size)]
    others = (factors.get(keys.scale_factor(name), picture.zoom) for name in names)
    zooms = list(dict.fromkeys([picture.zoom, *others]))
    is_visium = FIDUCIAL_DIAMETER in factors
    placement = check_placement(Overview(slide), zooms, witnesses, is_visium=is_visium)
    if found is not None and placement == expected:
        return found
    scale = f" and at {placement.zoom:.6g} pixels a unit" * (placement.zoom != picture.zoom)
    cutter.progress.note(
        f"In the input, {slide.name} fits the spots only in the orientation "
        f"{placement.orientation}{scale}, so it was used that way."
    )
    return cutter.cut(slide, placement)


def _on_scan(slide: Slide, section: Section, cutter: Cutter) -> Sighting:
    settings, overview = cutter.settings, Overview(slide)
    maps = registrations(slide, section.adata, section.coordinates, settings)
    if settings.orientation and len(maps) < 2:
        witnesses = None
    else:
        witnesses = _with_thumbnail(_witnesses(section, cutter.diameter), section, cutter)
    registration = maps[0] if maps else None
    if witnesses and len(maps) > 1:
        registration = maps[best_reading(overview, [one.matrix for one in maps], witnesses)]
    if registration:
        _note_registration(registration, cutter.progress)
        places = transforms.apply(registration.matrix, section.coordinates)
        width = cutter.diameter * transforms.magnification(registration.matrix)
        cutter, zooms = replace(cutter, coordinates=places, diameter=width), [1.0]
        witnesses = witnesses and moved(witnesses, registration.matrix)
    else:
        zooms = possible_zooms(slide, section.adata, section.coordinates, settings)
    if witnesses and not settings.orientation:
        found = _checked(slide, overview, cutter, zooms, witnesses)
    else:
        found = cutter.cut(slide, Placement(zooms[0], settings.orientation or "as-is"))
    return replace(found, slide=slide, registration=registration)


def _note_registration(registration: Registration, progress: Progress) -> None:
    if registration.reading:
        progress.note(f"The spots were placed on the image by {registration.reading}.")
    if registration.residual is not None:
        progress.note(
            f"Registered {'a mirrored scan ' * registration.is_mirrored}by "
            f"{registration.n_points} {registration.method}, with a residual of "
            f"{registration.residual:.2f} pixels."
        )


def _with_thumbnail(witnesses: Witnesses, section: Section, cutter: Cutter) -> Witnesses:
    """Add the bundled picture's colours under the spots, if it fits them itself."""
    if (picture := bundled_picture(section.adata)) is None:
        return witnesses
    plain = replace(cutter.settings, enhance=(), orientation=None)
    try:
        found = _on_bundled(
            picture, section, replace(cutter, side=1, settings=plain, progress=Progress())
        )
    except MisfitError:
        return witnesses
    colours = np.tile(found.patches.mean(axis=(0, 2, 3)), (len(found.seen), 1))
    colours[found.seen] = found.patches[:, :, 0, 0]
    is_brightfield = find_tissue(Overview(found.slide).pixels()).is_brightfield
    return replace(witnesses, thumbnail=colours, thumbnail_is_brightfield=is_brightfield)


def _checked(
    slide: Slide, overview: Overview, cutter: Cutter, zooms: list[float], witnesses: Witnesses
) -> Sighting:
    expected, found = Placement(zooms[0]), None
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
