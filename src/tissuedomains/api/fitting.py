"""Proust's pipeline on a cohort, which may be of one section.

Each section is read twice, and never held beside another: once for an excerpt to fit the
reduction on, and once to reduce all of its spots. The rest works on those few numbers a spot.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tissuedomains.api.encoding import fit_fusion, fit_projection, stream
from tissuedomains.api.model import ImageReducer, Model
from tissuedomains.api.outcome import Outcome
from tissuedomains.api.results import Result
from tissuedomains.api.scoring import Scored, score_section
from tissuedomains.api.survey import EXCERPT_SPOTS, Survey, check_cohort, survey
from tissuedomains.clustering.batches import align
from tissuedomains.clustering.partition import fit_classifier
from tissuedomains.cohort.design import batch_codes, note_absent_domains
from tissuedomains.cohort.preparation import Preparer
from tissuedomains.cohort.sections import Specimen, for_each
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.cache import digest
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings, recorded, transferable
from tissuedomains.core.workers import Workers
from tissuedomains.embedding.scaling import dense
from tissuedomains.modalities.reduction import Reducer, fit_normaliser
from tissuedomains.spatial.sampling import even_rows, sample_sizes


def fit_cohort(
    specimens: Sequence[Specimen], workers: Workers, progress: Progress
) -> tuple[Model, list[Outcome]]:
    settings, names = specimens[0].settings, [one.name for one in specimens]
    preparer = Preparer(keeps=len(specimens) == 1 and workers.client is None)
    work = partial(_survey, preparer, len(specimens))
    surveys = list(for_each(work, specimens, "checking sections", workers, progress))
    molecules, resolution = check_cohort(names, surveys, settings), surveys[0].resolution
    facts = [one.facts for one in surveys]
    batches = batch_codes(names, facts, settings, progress)
    reducers = {
        name: _fit_reducer(name, surveys, batches, settings, progress) for name in molecules
    }
    del surveys, work
    scored = _score_all(specimens, preparer, reducers, workers, progress)
    del preparer
    image = _reduce_images(names, scored, batches, settings, progress)
    sections = [(one.modalities, one.spots.tissue) for one in scored]
    used = [*molecules, *["image"] * (image is not None)]
    fusion, decided = fit_fusion(used, sections, batches, settings, progress)
    for name in used:
        decided[name]["spots"] = sum(len(own[name].features) for own, _ in sections if name in own)
        if reducer := reducers.get(name, image):
            decided[name]["features"] = len(reducer.projection.loadings)
        if name in reducers:
            decided[name]["assay"] = reducers[name].normaliser.assay
    embeddings = []
    with progress.stage("smoothing"):
        for modalities, tissue in progress.track(sections, len(sections)):
            embeddings.append(fusion.transform(modalities, tissue))
            modalities.clear()
    if all((one.local == embeddings[0].local[0]).all() for one in embeddings):
        raise InputError("Every spot has the same values, so there are no domains.")
    with progress.stage("batches"):
        atlas = align(embeddings, batches)
    placed = [
        (own, one.spots.tissue.coordinates) for own, one in zip(embeddings, scored, strict=True)
    ]
    rng = stream(settings.seed, "clustering")
    classifier, scores = fit_classifier(placed, settings, rng, progress)
    with progress.stage("labelling"):
        found = [classifier.predict(*pair) for pair in progress.track(placed, len(placed))]
    note_absent_domains(names, facts, found, settings, progress)
    record: dict[str, Any] = {
        "modalities": decided,
        "component_modalities": fusion.owners,
        "count_scores": scores or None,
        "fit": digest(atlas.prototypes)[:16],
        "n_sections": len(specimens),
        "n_batches": int(batches.max()) + 1,
    }
    labels = [str(number + 1) for number in range(len(classifier.groups))]
    kept = {name: reducer for name, reducer in reducers.items() if name in fusion.strands}
    model = Model(
        record | {"settings": transferable(settings)},
        resolution,
        kept,
        image if "image" in fusion.strands else None,
        fusion,
        atlas,
        classifier,
        labels,
    )
    record["notes"] = list(progress.notes)
    outcomes = []
    for specimen, one, domains, embedding in zip(specimens, scored, found, embeddings, strict=True):
        own = record | one.record | {"settings": recorded("run", specimen.settings)}
        outcomes.append(Outcome(one.spots, Result(domains, embedding.fine, one.spots.tissue, own)))
    return model, outcomes


def _survey(preparer: Preparer, count: int, specimen: Specimen, progress: Progress) -> Survey:
    return survey(specimen, preparer.first(specimen, progress), count, progress)


def _fit_reducer(
    name: str, surveys: Sequence[Survey], batches: Ints, settings: Settings, progress: Progress
) -> Reducer:
    having = [number for number, one in enumerate(surveys) if name in one.excerpts]
    if len(having) < len(surveys):
        progress.note(f"{len(surveys) - len(having)} sections lack {name}, which was estimated.")
    excerpts = [surveys[number].excerpts.pop(name) for number in having]
    sections = [(one.coordinates, batches[i]) for one, i in zip(excerpts, having, strict=True)]
    with progress.stage(f"{name} features"):
        normaliser, features = fit_normaliser(name, excerpts, settings, progress)
        pooled = [
            dense(normaliser.transform(one.pooled, normaliser.columns_in(one.names), settings))
            for one in excerpts
            if one.pooled.nnz and settings.encoder == "contrast"
        ]
    del excerpts
    projection = fit_projection(name, features, sections, settings, progress, pooled=pooled)
    return Reducer(normaliser, projection)


def _score(
    preparer: Preparer,
    reducers: Mapping[str, Reducer],
    patch_weights: list[Floats] | None,
    specimen: Specimen,
    progress: Progress,
) -> Scored:
    section, resumable = preparer.again(specimen), not preparer.keeps
    return score_section(specimen, section, reducers, patch_weights, progress, resumable=resumable)


def _score_all(
    specimens: Sequence[Specimen],
    preparer: Preparer,
    reducers: Mapping[str, Reducer],
    workers: Workers,
    progress: Progress,
) -> list[Scored]:
    """The patch autoencoder is trained on the first image, and then serves the others."""
    scored: list[Scored] = []
    weights, trains = None, specimens[0].settings.image_features == "autoencoder"
    while waiting := specimens[len(scored) :]:
        turn = waiting[:1] if trains and weights is None else waiting
        work = partial(_score, preparer, reducers, weights)
        scored += for_each(work, turn, "reducing sections", workers, progress, len(specimens) > 1)
        if image := scored[-1].modalities.get("image"):
            weights = image.patch_weights
    return scored


def _reduce_images(
    names: Sequence[str],
    scored: Sequence[Scored],
    batches: Ints,
    settings: Settings,
    progress: Progress,
) -> ImageReducer | None:
    """Replace each section's image features by scores. Only like channels go together."""
    kinds = Counter(
        tuple(one.modalities["image"].channels) for one in scored if "image" in one.modalities
    )
    if not kinds:
        return None
    channels = list(kinds.most_common(1)[0][0])
    for one in scored:
        if "image" in one.modalities and one.modalities["image"].channels != channels:
            del one.modalities["image"]
    having = [number for number, one in enumerate(scored) if "image" in one.modalities]
    if lacking := [name for number, name in enumerate(names) if number not in having]:
        progress.note(
            f"{examples(lacking, 8)} had no image with the channels {', '.join(channels)}, so it "
            "was estimated from the molecules."
        )
    images = [scored[number].modalities["image"] for number in having]
    sizes = sample_sizes([len(one.features) for one in images], EXCERPT_SPOTS)
    features, sections = [], []
    for number, image, size in zip(having, images, sizes, strict=True):
        rows = even_rows(len(image.features), size)
        features.append(image.features[rows])
        sections.append(
            (scored[number].spots.tissue.coordinates[image.present][rows], batches[number])
        )
    n_channels = 1 if settings.image_features == "network" else len(channels)
    projection = fit_projection(
        "image", np.vstack(features), sections, settings, progress, n_channels
    )
    for number, image in zip(having, images, strict=True):
        scored[number].modalities["image"] = replace(
            image, features=projection.transform(image.features)
        )
    return ImageReducer(channels, images[0].patch_weights, projection)
