"""Labelling new sections with a fitted model's domains."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from tissuedomains.api.model import Model, load_model
from tissuedomains.api.novelty import NOVEL, novel_spots
from tissuedomains.api.outcome import Outcome, deliver
from tissuedomains.api.results import Result
from tissuedomains.api.scoring import Scored, score_section
from tissuedomains.api.survey import Survey, check_resolutions, inspect
from tissuedomains.clustering.batches import fit_correction
from tissuedomains.cohort.design import check_design
from tissuedomains.cohort.preparation import FEWEST_SPOTS, Prepared, Preparer
from tissuedomains.cohort.sections import Sections, Specimen, for_each, gather
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings, recorded, resolve_prediction
from tissuedomains.core.workers import Workers, connect
from tissuedomains.modalities.reduction import Reducer
from tissuedomains.readers.samples import NO_COLUMN


def predict(
    model: str | PathLike[str],
    adata: Sections,
    *,
    image: Any = None,
    modalities: Mapping[str, Any] | None = None,
    key_added: str = "domain",
    copy: bool = False,
    scheduler: Any = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Any:
    """Label sections with the domains of a saved model.

    Parameters
    ----------
    model
        The file from `find_domains(save_model=...)`, or a results folder of `tissuedomains run`.
    **settings
        Any option of `tissuedomains predict`. The method's settings come from the model.

    The other arguments, and the fields written, are those of `find_domains`. Tissue unlike any in
    the model gets no domain, and `obs["domain_left_out"]` says so.
    """
    fitted, key = load_model(model), ResultKeys(key_added)
    resolve = partial(resolve_prediction, fitted.record["settings"])
    parts, specimens = gather(adata, image, modalities, resolve, settings)
    threads = specimens[0].settings.threads
    with own_threads(threads), connect(scheduler, threads) as workers:
        outcomes = predict_cohort(fitted, specimens, workers, progress or Progress())
        return deliver(adata, parts, outcomes, key, copy=copy)


def predict_cohort(
    model: Model, specimens: Sequence[Specimen], workers: Workers, progress: Progress
) -> list[Outcome]:
    preparer = Preparer(keeps=len(specimens) == 1 and workers.client is None)
    check, label = partial(_check, model, preparer), partial(_label, model, preparer)
    facts = [
        one.facts for one in for_each(check, specimens, "checking sections", workers, progress)
    ]
    if len(specimens) > 1:
        check_design([one.name for one in specimens], facts, specimens[0].settings, progress)
    outcomes = list(for_each(label, specimens, "labelling sections", workers, progress))
    for outcome in outcomes:
        outcome.result.record["notes"] = list(progress.notes)
    return outcomes


def _check(model: Model, preparer: Preparer, specimen: Specimen, progress: Progress) -> Survey:
    section = preparer.first(specimen, progress)
    found = inspect(specimen, section)
    check_resolutions({"The section": found.resolution, "the model": model.resolution})
    _reducers(model, section, progress)
    return found


def _reducers(model: Model, section: Prepared, progress: Progress) -> dict[str, Reducer]:
    measured = section.measurements
    reducers = {
        name: reducer.for_panel(measured[name].names, progress)
        for name, reducer in model.reducers.items()
        if name in measured and measured[name].assay == reducer.normaliser.assay
    }
    if model.reducers and next(iter(model.reducers)) not in reducers:
        raise InputError(
            f"The model needs {next(iter(model.reducers))!r}, and the section has only "
            f"{examples(measured)}. Add it with --modality, or fit a model on this kind of data."
        )
    return reducers


def _label(model: Model, preparer: Preparer, specimen: Specimen, progress: Progress) -> Outcome:
    settings = replace(
        specimen.settings, use_image=specimen.settings.use_image and bool(model.image)
    )
    section = preparer.again(specimen)
    reducers = _reducers(model, section, Progress())
    scored = score_section(
        replace(specimen, settings=settings),
        section,
        reducers,
        model.image.patch_weights if model.image else None,
        progress,
        resumable=not preparer.keeps,
    )
    _reduce_image(model, scored, progress)
    tissue, spots = scored.spots.tissue, scored.spots
    with progress.stage("labelling"):
        embedding = model.fusion.transform(scored.modalities, tissue)
        if settings.batch != NO_COLUMN:
            fit_correction(embedding.coarse, model.atlas).apply(embedding)
        domains = model.classifier.predict(embedding, tissue.coordinates)
    with progress.stage("new tissue"):
        novel = novel_spots(model, reducers, section, embedding, settings)
    if (~novel).sum() < FEWEST_SPOTS:
        raise InputError("The section is unlike any tissue in the model. Fit a model on it.")
    if novel.any():
        progress.note(f"{novel.sum():,} spots got no domain: {NOVEL}.")
        left_out = spots.left_out.add_categories([NOVEL])
        left_out[tissue.rows[novel]] = NOVEL
        spots = replace(spots, left_out=left_out)
    record = _record(model, scored, settings)
    known = np.flatnonzero(~novel) if novel.any() else slice(None)
    result = Result(
        domains.rows(known), embedding.fine[known], tissue.among(~novel), record, model.names
    )
    return Outcome(spots, result)


def _reduce_image(model: Model, scored: Scored, progress: Progress) -> None:
    image = scored.modalities.pop("image", None)
    if model.image and image and image.channels == model.image.channels:
        scores = model.image.projection.transform(image.features)
        scored.modalities["image"] = replace(image, features=scores)
    if not scored.modalities:
        raise InputError("The model was fitted on images alone. Give a like one with --image.")
    for name in (name for name in model.fusion.strands if name not in scored.modalities):
        progress.note(f"The section has no {name} like the model's, so that was estimated.")


def _record(model: Model, scored: Scored, settings: Settings) -> dict[str, Any]:
    own = {"settings": recorded("run", settings), "predicted": True, "count_scores": None}
    return model.record | scored.record | own
