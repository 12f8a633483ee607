"""The image as a modality: the best one at hand, described spot by spot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.images.evidence import Witnesses
from tissuedomains.images.opening import ImageSource, open_slide
from tissuedomains.images.orientation import Placement
from tissuedomains.images.patches import read_patches
from tissuedomains.images.slide import Slide, array_slide, find_channels
from tissuedomains.images.tissue import find_tissue
from tissuedomains.modalities.modality import Modality
from tissuedomains.modalities.scaling import standardise
from tissuedomains.modalities.scan import Cutter, Patches, fitted_patches, possible_zooms
from tissuedomains.readers.bundled import bundled_picture, scale_factors
from tissuedomains.spatial.graph import Graph
from tissuedomains.spatial.units import spot_pitch

DIAMETER_IN_PITCHES = 0.55
COLOUR_PATCH_SIDE = 8
PATCH_RANGE = 10.0
SPREAD_WEIGHT = 0.5


@dataclass(frozen=True)
class Section:
    """The usable spots of a section, and what the molecules say of them."""

    adata: AnnData
    usable: Bools
    coordinates: Floats
    graph: Graph
    depths: Floats
    components: Floats


@dataclass(frozen=True)
class ImageUse:
    """Which image was used, and how."""

    source: str
    channels: Sequence[str]
    diameter: float | None = None
    placement: Placement | None = None
    microns_per_pixel: float | None = None


def image_modality(
    section: Section,
    source: ImageSource | None,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Modality, ImageUse] | None:
    """From the user's image, else Space Ranger's per-spot stains, else its bundled picture."""
    picture = bundled_picture(section.adata)
    stains = section.adata.obsm.get(keys.FLUORESCENCE)
    # The table was measured on every stain at full depth, and the picture is a colour composite.
    if source is None and isinstance(stains, pd.DataFrame) and not settings.enhance:
        return _from_stain_table(stains[section.usable], settings)
    pitch = spot_pitch(section.coordinates)
    stated = settings.spot_diameter or scale_factors(section.adata).get(keys.SPOT_DIAMETER)
    side = settings.patch_size if settings.image_features == "autoencoder" else COLOUR_PATCH_SIDE
    cutter = Cutter(
        section.coordinates, stated or DIAMETER_IN_PITCHES * pitch, side, settings, progress
    )
    with progress.stage("image patches"):
        if source is not None:
            with open_slide(source) as whole:
                slide = whole.select(settings.channels)
                patches = _from_scan(slide, section, cutter, pitch)
        elif picture is not None:
            slide = array_slide(picture.pixels, picture.name).select(settings.channels)
            patches = cutter.cut(slide, Placement(picture.zoom))
        elif settings.channels or settings.enhance:
            raise InputError("--channels and --enhance need an image. Give one with --image.")
        else:
            return None
    if not patches.seen.all():
        progress.note(f"{(~patches.seen).sum():,} spots lie outside {slide.name}.")
    names = np.array([slide.channel_names[channel] for channel in slide.channels])
    low, high = patches.pixels.min(axis=(0, 2, 3)), patches.pixels.max(axis=(0, 2, 3))
    varies = high - low > 1e-4 * np.maximum(np.abs(low), np.abs(high))
    if not varies.any():
        progress.note(f"{slide.name} is blank under the spots, so it was left out.")
        return None
    if not varies.all():
        progress.note(f"Constant channels were left out: {', '.join(names[~varies])}.")
    scaled = patches.pixels[:, varies]
    scaled -= low[varies, None, None]
    scaled *= PATCH_RANGE / (high - low)[varies, None, None]
    with progress.stage("image features"):
        features = _describe(scaled, settings, rng, progress)
    microns = settings.microns_per_pixel or slide.microns_per_pixel
    use = ImageUse(slide.name, names[varies].tolist(), cutter.diameter, patches.placement, microns)
    return Modality(features, patches.seen, int(varies.sum())), use


def _from_scan(slide: Slide, section: Section, cutter: Cutter, pitch: float) -> Patches:
    zooms = possible_zooms(slide, section.adata, section.coordinates, cutter.settings)
    if cutter.settings.orientation:
        return cutter.cut(slide, Placement(zooms[0], cutter.settings.orientation))
    thumbnail, is_brightfield = None, False
    if picture := bundled_picture(section.adata):
        small = array_slide(picture.pixels, picture.name)
        centres = Placement(picture.zoom).centres(section.coordinates, small.size)
        centres = centres.clip(0, np.array(small.size) - 1)
        thumbnail = read_patches(small, centres, cutter.diameter * picture.zoom, 1)[:, :, 0, 0]
        is_brightfield = find_tissue(
            np.atleast_3d(picture.pixels).transpose(2, 0, 1)[:3]
        ).is_brightfield
    witnesses = Witnesses(
        section.coordinates,
        section.graph,
        cutter.diameter,
        pitch,
        section.depths,
        section.components,
        thumbnail,
        is_brightfield,
    )
    return fitted_patches(slide, cutter, zooms, witnesses)


def _describe(
    patches: Floats, settings: Settings, rng: np.random.Generator, progress: Progress
) -> Floats:
    if settings.image_features == "colour":
        return _colour_features(patches.mean(axis=(2, 3)), patches.std(axis=(2, 3)))
    from tissuedomains.embedding.patch_autoencoder import fit_patch_autoencoder

    return fit_patch_autoencoder(patches, settings, rng, progress).transform(patches)


def _colour_features(means: Floats, spreads: Floats) -> Floats:
    """Each channel's mean and spread, side by side. The spread is the noisier, and counts less."""
    unit = np.maximum(means.std(axis=0), spreads.std(axis=0) * SPREAD_WEIGHT) + np.float32(1e-12)
    features = np.stack([standardise(means), SPREAD_WEIGHT * spreads / unit], axis=2)
    return features.reshape(len(means), -1).astype(np.float32)


def _from_stain_table(table: pd.DataFrame, settings: Settings) -> tuple[Modality, ImageUse] | None:
    source = "Space Ranger's fluorescence table"
    names = [name.removesuffix("_mean") for name in table.columns if name.endswith("_mean")]
    if settings.channels:
        names = [names[index] for index in find_channels(settings.channels, names, source)]
    means = table[[f"{name}_mean" for name in names]].to_numpy(np.float32)
    spreads = (
        table.reindex(columns=[f"{name}_stdev" for name in names]).fillna(0).to_numpy(np.float32)
    )
    seen = np.isfinite(means).all(axis=1)
    if seen.sum() < 2 or not names:
        return None
    features = _colour_features(means[seen], spreads[seen])
    return Modality(features, seen, len(names)), ImageUse(source, names)
