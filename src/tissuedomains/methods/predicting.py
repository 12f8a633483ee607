"""Labelling new sections: the steps of `fitting.py`, with the model's arrays in place of a fit."""

from dataclasses import replace
from functools import partial

import numpy as np

from tissuedomains.clustering.batches import fit_correction
from tissuedomains.cohort.cohort import Cohort
from tissuedomains.cohort.design import check_design
from tissuedomains.cohort.exclusion import with_reason
from tissuedomains.cohort.preparation import FEWEST_SPOTS, Prepared
from tissuedomains.cohort.scoring import Reducers, score
from tissuedomains.cohort.section import Unusable
from tissuedomains.cohort.survey import check_resolutions, resolution_of
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.methods.labelling import Labelling
from tissuedomains.methods.model import Model
from tissuedomains.methods.novelty import NOVEL, novel_spots
from tissuedomains.methods.strands import embed
from tissuedomains.modalities.reduction import ImageReducer, Reducer
from tissuedomains.readers.samples import NO_COLUMN


def predict(model: Model, cohort: Cohort) -> dict[str, Labelling]:
    cohort.check(partial(_check, model))
    if len(cohort.sections) > 1:
        check_design(cohort.names, cohort.facts, cohort.settings, cohort.progress)
    return cohort.map(partial(label, model), "labelling sections")


def _check(model: Model, prepared: Prepared, progress: Progress) -> None:
    check_resolutions({"The section": resolution_of(prepared), "the model": model.resolution})
    _reducers(model, prepared, progress)


def _reducers(model: Model, prepared: Prepared, progress: Progress) -> Reducers:
    """Those that the section can use, for its own panel."""
    reducers: dict[str, Reducer | ImageReducer] = {}
    for name, strand in model.strands.items():
        reducer, measured = strand.reducer, prepared.measurements.get(name)
        if isinstance(reducer, ImageReducer):
            reducers[name] = reducer
        elif measured and measured.assay == reducer.normaliser.assay:
            try:
                reducers[name] = reducer.for_panel(measured.names, progress)
            except InputError as error:
                raise Unusable(str(error)) from None
        elif not reducers:
            raise InputError(
                f"The model needs {name!r}, and the section has only "
                f"{examples(prepared.measurements)}. Add it with --modality, or fit a model on "
                "this kind of data."
            )
    return reducers


def label(model: Model, prepared: Prepared, progress: Progress) -> Labelling:
    settings, reducers = prepared.settings, _reducers(model, prepared, Progress())
    section = score(reducers, prepared, progress)
    for reducer in reducers.values():
        if isinstance(reducer, ImageReducer):
            reducer.admit(section.modalities)
    if not section.modalities:
        raise InputError("The model was fitted on images alone. Give a like one with --image.")
    for name in (name for name in model.strands if name not in section.modalities):
        progress.note(f"The section has no {name} like the model's, so that was estimated.")
    with progress.stage("labelling"):
        embedding = embed(model.strands, section)
        if settings.batch != NO_COLUMN:
            fit_correction(embedding.coarse, model.atlas).apply(embedding)
        found = model.label(section, embedding, settings)
        found.record.update(predicted=True, count_scores=None)
    with progress.stage("new tissue"):
        novel = novel_spots(model, reducers, prepared, embedding)
    if (~novel).sum() < FEWEST_SPOTS:
        raise Unusable("The section is unlike any tissue in the model. Fit a model on it.")
    if not novel.any():
        return found
    progress.note(f"{novel.sum():,} spots got no domain: {NOVEL}.")
    left_out = with_reason(section.left_out, section.tissue.rows[novel], NOVEL)
    return replace(found.rows(np.flatnonzero(~novel)), left_out=left_out)
