"""The image as a modality: the best one at hand, described spot by spot."""

from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.images.opening import ImageSource
from tissuedomains.images.slide import COLOUR_NAMES, find_channels
from tissuedomains.modalities.modality import Modality
from tissuedomains.modalities.scan import Section, Sighting, sight

COLOUR_PATCH_SIDE = 8
# So many spots are cells or small bins, each only a few pixels wide.
MANY_SPOTS, SMALL_PATCH_SIDE = 50_000, 2
PATCH_RANGE = 10.0
SPREAD_WEIGHT = 0.5
# Under brightfield tissue even the darkest colour has this share of the brightest pixel.
BRIGHTFIELD_FLOOR = 0.2


def image_modality(
    section: Section,
    source: ImageSource | None,
    settings: Settings,
    patch_weights: list[Floats] | None,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Modality, dict[str, Any]] | None:
    """From the user's image, else Space Ranger's per-spot stains, else its bundled picture.

    Also returns a record of which image was used, and how.
    """
    stains = section.adata.obsm.get(keys.FLUORESCENCE)
    needs_pixels = bool(settings.enhance) or settings.image_features == "network"
    # The table was measured on every stain at full depth, and the picture is a colour composite.
    if source is None and isinstance(stains, pd.DataFrame) and not needs_pixels:
        return _from_stain_table(stains.iloc[section.rows], settings)
    side = COLOUR_PATCH_SIDE if len(section.rows) <= MANY_SPOTS else SMALL_PATCH_SIDE
    side = settings.patch_size if settings.image_features == "autoencoder" else side
    with sight(section, source, side, settings, progress) as found:
        if found is None:
            if settings.channels or needs_pixels:
                raise InputError("--channels, --enhance and --model need an image. Give --image.")
            return None
        varies = varying_channels(found, progress)
        if not varies.any():
            progress.note(f"{found.slide.name} is blank under the spots, so it was left out.")
            return None
        channels = np.array(found.record()["channels"])[varies].tolist()
        with progress.stage("image features"):
            if settings.image_features == "network":
                features = _network_features(found, settings, progress)
            elif settings.image_features == "colour":
                patches = _in_range(found.patches[:, varies])
                features = _colour_features(patches.mean(axis=(2, 3)), patches.std(axis=(2, 3)))
            else:
                patches = _in_range(found.patches[:, varies])
                features, patch_weights = _encoded(patches, patch_weights, settings, rng, progress)
    is_histology = _is_histology(found, settings)
    return Modality(features, found.seen, channels, is_histology, patch_weights), found.record()


def varying_channels(found: Sighting, progress: Progress) -> Bools:
    low, high = found.patches.min(axis=(0, 2, 3)), found.patches.max(axis=(0, 2, 3))
    varies = high - low > 1e-4 * np.maximum(np.abs(low), np.abs(high))
    if varies.any() and not varies.all():
        constant = np.array(found.record()["channels"])[~varies]
        progress.note(f"Constant channels were left out: {', '.join(constant)}.")
    return varies


def _is_histology(found: Sighting, settings: Settings) -> bool:
    is_colour = tuple(found.record()["channels"]) == COLOUR_NAMES and not settings.enhance
    darkest = found.patches.mean(axis=(2, 3)).min(axis=1)
    return is_colour and bool(np.median(darkest) > BRIGHTFIELD_FLOOR * found.patches.max())


def _network_features(found: Sighting, settings: Settings, progress: Progress) -> Floats:
    from tissuedomains.embedding.tiling import side_by_side
    from tissuedomains.modalities.pretrained import pretrained_features

    return side_by_side(pretrained_features(found, settings, progress))


def _in_range(patches: Floats) -> Floats:
    """Each section is scaled on its own, which takes out the strength of its staining."""
    patches -= patches.min(axis=(0, 2, 3), keepdims=True)
    patches *= PATCH_RANGE / patches.max(axis=(0, 2, 3), keepdims=True)
    return patches


def _encoded(
    patches: Floats,
    weights: list[Floats] | None,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Floats, list[Floats]]:
    from tissuedomains.embedding.patch_autoencoder import PatchAutoencoder, fit_patch_autoencoder

    if weights is None or len(weights[0]) != patches.shape[1]:
        weights = fit_patch_autoencoder(patches, settings, rng, progress).weights
    return PatchAutoencoder(weights).transform(patches), weights


def _colour_features(means: Floats, spreads: Floats) -> Floats:
    """Each channel's mean and spread, side by side. The spread is the noisier, and counts less."""
    centred = means - np.median(means, axis=0)
    # A robust unit lets a sparse stain stand out from the channels that hold only noise.
    units = [1.5 * np.median(np.abs(centred), axis=0), means.std(axis=0) / 8, spreads.std(axis=0)]
    features = np.stack([centred, SPREAD_WEIGHT * spreads], axis=2)
    features /= np.max(units, axis=0)[:, None] + 1e-12
    return features.reshape(len(means), -1).astype(np.float32)


def _from_stain_table(
    table: pd.DataFrame, settings: Settings
) -> tuple[Modality, dict[str, Any]] | None:
    source = "Space Ranger's fluorescence table"
    names = [name.removesuffix("_mean") for name in table.columns if name.endswith("_mean")]
    if settings.channels:
        names = [names[index] for index in find_channels(settings.channels, names, source)]
    means = table[[f"{name}_mean" for name in names]].to_numpy(np.float32)
    spreads = table.reindex(columns=[f"{name}_stdev" for name in names]).fillna(0)
    seen = np.isfinite(means).all(axis=1)
    if seen.sum() < 2 or not names:
        return None
    features = _colour_features(means[seen], spreads.to_numpy(np.float32)[seen])
    return Modality(features, seen, names), {"source": source, "channels": names}
