"""Pretrained networks' features of the tissue around each spot, through the cache."""

import numpy as np

from tissuedomains.core.arrays import Floats
from tissuedomains.core.cache import Cache, digest
from tissuedomains.core.errors import InputError, require_extra
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.registry import COLOUR, ModelFiles, locate_model
from tissuedomains.embedding.tiling import Scan, colour_baseline, patch_by_patch, single_pass
from tissuedomains.modalities.scales import unknown_scale
from tissuedomains.modalities.scan import Sighting

# Outside this range of microns, a scale is a mistake, and would take hours or mean nothing.
SHORTEST_SECTION, LONGEST_SECTION = 50.0, 200_000.0
COARSEST_USEFUL = 8.0


def as_scan(found: Sighting) -> Scan:
    slide, microns = found.slide, found.microns_per_pixel
    if microns is None:
        raise unknown_scale(slide)
    if len(slide.channels) not in (1, 3):
        raise InputError(
            f"{slide.name} has {len(slide.channels)} channels, and the networks take colour or "
            "grey pictures. Pick one or three with --channels."
        )
    extent = float((found.centres.max(axis=0) - found.centres.min(axis=0)).max()) * microns
    if not SHORTEST_SECTION < extent < LONGEST_SECTION:
        raise InputError(
            f"At {microns:g} µm a pixel, the spots on {slide.name} span {extent:,.0f} µm. "
            "Give the right scale with --microns-per-pixel."
        )
    level = slide.levels[-1]
    is_8_bit = level.read(slice(0, 1), slice(0, 1), slide.channels).dtype.itemsize == 1
    return Scan(
        slide, found.centres, microns, 255.0 if is_8_bit else float(found.patches.max()) or 1
    )


def pretrained_features(found: Sighting, settings: Settings, progress: Progress) -> list[Floats]:
    """Seen spots × features, for each network in the settings."""
    if any(request.lower() != COLOUR for request in settings.model):
        require_extra("networks", "A pretrained network")
    scan = as_scan(found)
    if scan.microns_per_pixel > COARSEST_USEFUL:
        progress.note(
            f"At {scan.microns_per_pixel:.0f} µm a pixel, {found.slide.name} shows no cells. "
            "A full-resolution scan given with --image suits the networks better."
        )
    return [
        colour_baseline(scan, progress)
        if request.lower() == COLOUR
        else _cached(found, scan, locate_model(request), settings, progress)
        for request in settings.model
    ]


def _cached(
    found: Sighting, scan: Scan, files: ModelFiles, settings: Settings, progress: Progress
) -> Floats:
    def key() -> str:
        # The patches stand in for the pixels of formats that keep them in further files.
        image = (scan.slide.content, found.patches, scan.slide.channels, scan.white)
        spots = (scan.centres, scan.microns_per_pixel)
        method = (settings.extraction, settings.window, settings.network_scale, settings.device)
        network = (files.weights, files.card, files.config, files.preprocessor)
        return digest(*image, *spots, *network, method)

    def compute() -> dict[str, Floats]:
        from tissuedomains.embedding.network import Network

        own_scale = files.card.microns_per_pixel
        scale = own_scale or settings.network_scale
        area = len(scan.centres) * settings.window**2
        if settings.extraction == "single-pass":
            area = min(area, (np.ptp(scan.centres, axis=0) * scan.microns_per_pixel).prod())
        network = Network(files, settings.device, area / scale**2)
        if settings.extraction == "single-pass":
            return {"features": single_pass(scan, network, settings.window, scale, progress)}
        side = network.tile or round(settings.window / scale)
        scale = own_scale or settings.window / side
        return {"features": patch_by_patch(scan, network, side, scale, progress)}

    return Cache.chosen(settings.cache).fetch(key, compute)["features"]
