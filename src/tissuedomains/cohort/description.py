"""Describing a section's spots by the image around them, for the morphology method."""

from dataclasses import replace

import numpy as np

from tissuedomains.cohort.exclusion import with_reason
from tissuedomains.cohort.preparation import Prepared
from tissuedomains.cohort.scoring import Scored
from tissuedomains.cohort.section import Unusable
from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.registry import COLOUR
from tissuedomains.embedding.tiling import colour_baseline
from tissuedomains.images.opening import open_slide
from tissuedomains.modalities.modality import IMAGE, Modality
from tissuedomains.modalities.pretrained import as_scan, pretrained_features
from tissuedomains.modalities.scan import Section, sight
from tissuedomains.readers.bundled import bundled_picture, coordinate_scale
from tissuedomains.readers.pictures import preview

FEWEST_SPOTS = 20
# Glass varies by less than this share of white.
BLANK = 0.015
NO_IMAGE = "Morphology needs an image, and the input has none. Give one with --image."


def check_image(prepared: Prepared, progress: Progress) -> None:
    _check_enough(len(prepared.tissue.rows), prepared.settings)
    if prepared.section.image is None:
        if bundled_picture(prepared.adata) is None:
            raise InputError(NO_IMAGE)
    elif not prepared.is_alone:
        with open_slide(prepared.section.image) as slide:
            slide.select(prepared.settings.channels)


def describe(prepared: Prepared, progress: Progress) -> Scored:
    """Each network is a modality, and so is the colour baseline."""
    adata, tissue, settings = prepared.adata, prepared.tissue, prepared.settings
    is_moved = settings.fiducials or settings.affine or settings.reference_image
    if adata.uns.get(keys.TILED) and not is_moved:
        settings = replace(settings, orientation=settings.orientation or "as-is")
    view = Section(
        adata, tissue.rows, tissue.coordinates, lambda: (tissue.graph, _depths(prepared))
    )
    with sight(view, prepared.section.image, 2, settings, progress, needed=True) as found:
        if found is None:
            raise InputError(NO_IMAGE)
        _check_enough(int(found.seen.sum()), settings)
        with progress.stage("colour baseline"):
            colours = colour_baseline(as_scan(found), progress)
            image = found.record() | preview(found.slide)
        if colours[:, 3:].max() < BLANK and np.ptp(colours[:, :3], axis=0).max() < 3 * BLANK:
            raise InputError(
                f"{found.slide.name} shows no tissue under the spots. "
                "Check that it is the right scan."
            )
        with progress.stage("network features"):
            networks = zip(
                settings.model, pretrained_features(found, settings, progress), strict=True
            )
    left_out = with_reason(prepared.left_out, tissue.rows[~found.seen], "outside the image")
    seen, present = tissue.among(found.seen), np.ones(len(colours), bool)
    modalities = {name: Modality(own, present) for name, own in [*networks, (COLOUR, colours)]}
    scale = coordinate_scale(adata, seen.coordinates, settings, image)
    return Scored(seen, left_out, modalities, {IMAGE: image, "microns_per_unit": scale})


def _depths(prepared: Prepared) -> Floats:
    adata, totals = prepared.adata, np.zeros(prepared.adata.n_obs, np.float32)
    if adata.X is not None and adata.n_vars and not adata.isbacked:
        totals = np.nan_to_num(np.asarray(adata.X.sum(axis=1)).ravel())
    return np.log1p(np.abs(totals[prepared.tissue.rows, None]))


def _check_enough(n_spots: int, settings: Settings) -> None:
    if n_spots < (needed := max(FEWEST_SPOTS, settings.n_domains or 0)):
        raise Unusable(
            f"Only {n_spots} spots lie on the tissue, and {needed} are needed. Ask for fewer "
            "regions, or space a slide's grid closer with --pitch."
        )
