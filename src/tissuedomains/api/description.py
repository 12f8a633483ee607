"""Describing one section's spots by the image around them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.api.outcome import Spots, spots_of
from tissuedomains.cohort.design import Facts
from tissuedomains.cohort.exclusion import Exclusions, screen_spots
from tissuedomains.cohort.sections import Specimen
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.tiling import colour_baseline
from tissuedomains.images.opening import open_slide
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.modalities.pretrained import as_scan, pretrained_features
from tissuedomains.modalities.scan import Section, sight
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import bundled_picture, coordinate_scale
from tissuedomains.readers.pictures import preview
from tissuedomains.spatial.graph import Graph

FEWEST_SPOTS = 20
# Glass varies by less than this share of white.
BLANK = 0.015
NO_IMAGE = "Morphology needs an image, and the input has none. Give one with --image."


@dataclass(frozen=True)
class Described:
    spots: Spots
    networks: list[Floats]
    colours: Floats
    record: dict[str, Any]


def check_section(specimen: Specimen, progress: Progress) -> Facts:
    """Open everything that `describe` will need."""
    adata = specimen.load()
    tissue, exclusions = _screen(adata, specimen.settings, Progress())
    if specimen.image is not None:
        with open_slide(specimen.image) as slide:
            slide.select(specimen.settings.channels)
    elif bundled_picture(adata) is None:
        raise InputError(NO_IMAGE)
    return spots_of(specimen, adata, tissue, exclusions.reasons).facts


def describe(specimen: Specimen, progress: Progress) -> Described:
    with progress.stage("reading"):
        adata, settings = specimen.load(), specimen.settings
        tissue, exclusions = _screen(adata, settings, progress)
        found_spots = spots_of(specimen, adata, tissue, exclusions.reasons)
    is_moved = settings.fiducials or settings.affine or settings.reference_image
    if adata.uns.get(keys.TILED) and not is_moved:
        settings = replace(settings, orientation=settings.orientation or "as-is")
    section = Section(adata, tissue.rows, tissue.coordinates, lambda: _guides(adata, tissue))
    with sight(section, specimen.image, 2, settings, progress) as found:
        if found is None:
            raise InputError(NO_IMAGE)
        exclusions.add(
            ~pd.RangeIndex(adata.n_obs).isin(tissue.rows[found.seen]), "outside the image"
        )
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
            networks = pretrained_features(found, settings, progress)
    seen = replace(found_spots, tissue=tissue.among(found.seen), left_out=exclusions.reasons)
    scale = coordinate_scale(adata, seen.tissue.coordinates, settings, image)
    return Described(seen, networks, colours, {"image": image, "microns_per_unit": scale})


def _screen(adata: AnnData, settings: Settings, progress: Progress) -> tuple[Tissue, Exclusions]:
    spots.check_barcodes(adata)
    coordinates = spots.coordinates(adata).astype(float)
    needs_counts = settings.min_counts or settings.max_mito is not None
    measured = measurements_in(adata, settings.assay, progress) if needs_counts else {}
    counts = next(iter(measured.values()), None)
    exclusions = screen_spots(adata, coordinates, counts, settings, progress)
    _check_enough(int(exclusions.usable.sum()), settings)
    return Tissue.of(coordinates, exclusions.usable, settings.n_neighbours), exclusions


def _guides(adata: AnnData, tissue: Tissue) -> tuple[Graph, Floats]:
    totals = np.zeros(adata.n_obs, np.float32)
    if adata.X is not None and adata.n_vars and not adata.isbacked:
        totals = np.nan_to_num(np.asarray(adata.X.sum(axis=1)).ravel())
    return tissue.graph, np.log1p(np.abs(totals[tissue.rows, None]))


def _check_enough(n_spots: int, settings: Settings) -> None:
    if n_spots < (needed := max(FEWEST_SPOTS, settings.n_domains or 0)):
        raise InputError(
            f"Only {n_spots} spots lie on the tissue, and {needed} are needed. Ask for fewer "
            "regions, or space a slide's grid closer with --pitch."
        )
