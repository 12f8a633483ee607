"""The second look at each section: a few numbers a spot for each modality, without the counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from tissuedomains.api.encoding import stream
from tissuedomains.api.outcome import Spots, spots_of
from tissuedomains.cohort.preparation import Prepared
from tissuedomains.cohort.sections import Specimen
from tissuedomains.core import keys
from tissuedomains.core.archive import from_arrays, to_arrays
from tissuedomains.core.arrays import Floats
from tissuedomains.core.cache import Cache, digest
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import work_settings
from tissuedomains.modalities.modality import Modality
from tissuedomains.modalities.reduction import Reducer
from tissuedomains.readers.bundled import bundled_picture, coordinate_scale, scale_factors
from tissuedomains.spatial.smoothing import smooth

GUIDE_COMPONENTS = 8


@dataclass(frozen=True)
class Scored:
    spots: Spots
    modalities: dict[str, Modality]
    record: dict[str, Any]
    """What is particular to the section: its image and its scale."""


def score_section(
    specimen: Specimen,
    section: Prepared,
    reducers: Mapping[str, Reducer],
    patch_weights: list[Floats] | None,
    progress: Progress,
    *,
    resumable: bool = False,
) -> Scored:
    """`patch_weights` are the patch autoencoder's, if it is used and has been trained."""
    settings = specimen.settings

    def compute(log: Progress) -> tuple[dict[str, Modality], dict[str, Any]]:
        modalities = {}
        for name in (name for name in reducers if name in section.measurements):
            one, rows = section.measurements[name], section.tissue.rows
            with log.stage(f"{name} features"):
                scores = reducers[name].scores(one, one.value_rows(rows), settings)
            modalities[name] = Modality(scores, one.present[rows])
        if found := _image(specimen, section, modalities, patch_weights, log):
            return modalities | {"image": found[0]}, {"image": found[1]}
        return modalities, {}

    # The networks' features have a cache of their own.
    if resumable and settings.image_features != "network":
        log = Progress()
        stored = Cache.chosen(settings.cache).fetch(
            lambda: _key(specimen, section, to_arrays([reducers, patch_weights])),
            lambda: to_arrays([*compute(log), log.notes]),
        )
        modalities, record, notes = from_arrays(stored, [Modality])
        for note in notes:
            progress.note(note)
    else:
        modalities, record = compute(progress)
    record["microns_per_unit"] = coordinate_scale(
        section.adata, section.tissue.coordinates, settings, record.get("image", {})
    )
    spots = spots_of(specimen, section.adata, section.tissue, section.left_out)
    if section.added_protein:
        spots = replace(spots, protein=section.added_protein.table(section.adata.obs_names))
    return Scored(spots, modalities, record)


def _image(
    specimen: Specimen,
    section: Prepared,
    molecules: Mapping[str, Modality],
    patch_weights: list[Floats] | None,
    progress: Progress,
) -> tuple[Modality, dict[str, Any]] | None:
    settings, tissue = specimen.settings, section.tissue
    if not settings.use_image or settings.weights.get("image") == 0:
        if specimen.image is not None:
            progress.note("The image was given but is switched off, so it was not used.")
        return None
    from tissuedomains.modalities.image import image_modality
    from tissuedomains.modalities.scan import Section

    def guides() -> Floats:
        first = next(iter(section.measurements.values()))
        depths = np.zeros(len(first.present), np.float32)
        depths[first.present] = np.log1p(np.abs(first.values.sum(axis=1)))
        leading = [
            smooth(tissue.graph.smoother, one.features[:, :GUIDE_COMPONENTS], 1)
            for one in molecules.values()
            if one.present.all()
        ]
        return np.column_stack([depths[tissue.rows], *leading])

    view = Section(section.adata, tissue.rows, tissue.coordinates, lambda: (tissue.graph, guides()))
    rng = stream(settings.seed, "patches")
    return image_modality(view, specimen.image, settings, patch_weights, rng, progress)


def _key(specimen: Specimen, section: Prepared, model: Mapping[str, Any]) -> str:
    settings, adata = specimen.settings, section.adata
    parts = [*model.values(), section.tissue.rows, section.tissue.coordinates]
    for name, one in section.measurements.items():
        values = one.values
        parts += [name, one.names.tolist(), one.present, values.data, values.indices, values.indptr]
    for source in (specimen.image, settings.fiducials, settings.affine, settings.reference_image):
        is_file = isinstance(source, str | PathLike) and Path(source).expanduser().is_file()
        parts += [source, *([Path(str(source)).expanduser()] if is_file else [])]
    picture, stains = bundled_picture(adata), adata.obsm.get(keys.FLUORESCENCE)
    parts += [picture and picture.pixels, scale_factors(adata), adata.uns.get(keys.IN_MICRONS)]
    parts += (
        [] if stains is None else [np.asarray(stains, float), list(getattr(stains, "columns", ()))]
    )
    return digest("scores", *parts, work_settings(settings))
