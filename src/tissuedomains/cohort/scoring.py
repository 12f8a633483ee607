"""The second look at each section: a few numbers a spot for each modality, without the counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.cohort.preparation import Prepared
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core import keys
from tissuedomains.core.archive import as_tree, built, to_arrays
from tissuedomains.core.arrays import Arrays, Floats
from tissuedomains.core.cache import Cache, digest
from tissuedomains.core.parallel import stream
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import work_settings
from tissuedomains.modalities.modality import IMAGE, Modality
from tissuedomains.modalities.reduction import ImageReducer, Reducer
from tissuedomains.readers.bundled import (
    bundled_picture,
    coordinate_scale,
    scale_factors,
)
from tissuedomains.readers.pictures import verdict
from tissuedomains.spatial.smoothing import smooth

GUIDE_COMPONENTS = 8
type Reducers = Mapping[str, Reducer | ImageReducer]


@dataclass(frozen=True)
class Scored:
    tissue: Tissue
    left_out: pd.Categorical
    modalities: dict[str, Modality]
    record: dict[str, Any]
    """What is particular to the section: its image and its scale."""
    protein: pd.DataFrame | None = None


def score(reducers: Reducers, prepared: Prepared, progress: Progress) -> Scored:
    settings, adata, tissue = prepared.settings, prepared.adata, prepared.tissue

    def compute() -> Arrays:
        log = Progress()
        return to_arrays([*_modalities(reducers, prepared, log), log.notes])

    # The networks' features have a cache of their own.
    if prepared.is_alone or settings.image_features == "network":
        modalities, record = _modalities(reducers, prepared, progress)
    else:
        stored = Cache.chosen(settings.cache).fetch(lambda: _key(reducers, prepared), compute)
        plain, record, notes = as_tree(stored)
        modalities = built(dict[str, Modality], plain)
        for note in notes:
            progress.note(note)
    has_looked = IMAGE in reducers and settings.use_image and settings.weights.get(IMAGE) != 0
    if has_looked and (pictures := verdict(adata, record.get(IMAGE, {}))):
        record[keys.PICTURES] = pictures
    scale = coordinate_scale(adata, tissue.coordinates, settings, record.get(IMAGE, {}))
    protein = prepared.added_protein and prepared.added_protein.table(adata.obs_names)
    return Scored(
        tissue, prepared.left_out, modalities, record | {"microns_per_unit": scale}, protein
    )


def _modalities(
    reducers: Reducers, prepared: Prepared, progress: Progress
) -> tuple[dict[str, Modality], dict[str, Any]]:
    """The image comes last, since the molecules show whether it fits."""
    modalities: dict[str, Modality] = {}
    record, rows = {}, prepared.tissue.rows
    for name, reducer in sorted(reducers.items(), key=lambda item: item[0] == IMAGE):
        if isinstance(reducer, ImageReducer):
            if found := _image(reducer, prepared, modalities, progress):
                modalities[name], record[name] = found
        elif one := prepared.measurements.get(name):
            with progress.stage(f"{name} features"):
                scores = reducer.scores(one, one.value_rows(rows), prepared.settings)
            modalities[name] = Modality(scores, one.present[rows])
    return modalities, record


def _image(
    reducer: ImageReducer, prepared: Prepared, molecules: Mapping[str, Modality], progress: Progress
) -> tuple[Modality, dict[str, Any]] | None:
    settings, tissue, source = prepared.settings, prepared.tissue, prepared.section.image
    if not settings.use_image or settings.weights.get(IMAGE) == 0:
        if source is not None:
            progress.note("The image was given but is switched off, so it was not used.")
        return None
    from tissuedomains.modalities.image import image_modality
    from tissuedomains.modalities.scan import Section

    def guides() -> Floats:
        first = next(iter(prepared.measurements.values()))
        depths = np.zeros(len(first.present), np.float32)
        depths[first.present] = np.log1p(np.abs(first.values.sum(axis=1)))
        leading = [
            smooth(tissue.graph.smoother, one.features[:, :GUIDE_COMPONENTS], 1)
            for one in molecules.values()
            if one.present.all()
        ]
        return np.column_stack([depths[tissue.rows], *leading])

    view = Section(
        prepared.adata, tissue.rows, tissue.coordinates, lambda: (tissue.graph, guides())
    )
    rng = stream(settings.seed, "patches")
    return image_modality(view, source, settings, reducer.patch_weights, rng, progress)


def _key(reducers: Reducers, prepared: Prepared) -> str:
    settings, adata, tissue = prepared.settings, prepared.adata, prepared.tissue
    parts: list[Any] = [*to_arrays(reducers).values(), tissue.rows, tissue.coordinates]
    for name, one in prepared.measurements.items():
        values = one.values
        parts += [name, one.names.tolist(), one.present, values.data, values.indices, values.indptr]
    files = (prepared.section.image, settings.fiducials, settings.affine, settings.reference_image)
    for source in files:
        is_file = isinstance(source, str | PathLike) and Path(source).expanduser().is_file()
        parts += [source, *([Path(str(source)).expanduser()] if is_file else [])]
    picture, stains = bundled_picture(adata), adata.obsm.get(keys.FLUORESCENCE)
    parts += [picture and picture.pixels, scale_factors(adata), adata.uns.get(keys.IN_MICRONS)]
    parts.append(adata.uns.get(keys.XENIUM_PIXEL))
    if stains is not None:
        parts += [np.asarray(stains, float), list(getattr(stains, "columns", ()))]
    return digest("scores", *parts, work_settings(settings))
