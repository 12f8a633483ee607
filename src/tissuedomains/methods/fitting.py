"""Fitting a model to a cohort, which may be of one section.

Each section is read twice, and never held beside another: once for an excerpt to fit the
reduction on, and once to reduce all of its spots. The rest works on those few numbers a spot.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tissuedomains.clustering.batches import align
from tissuedomains.clustering.partition import Classifier, completed, sample_of
from tissuedomains.cohort.cohort import Cohort
from tissuedomains.cohort.design import note_absent_domains
from tissuedomains.cohort.scoring import Reducers, Scored, score
from tissuedomains.cohort.survey import Survey, survey_all
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.cache import digest
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.parallel import stream
from tissuedomains.core.settings import transferable
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.embedding.scaling import dense
from tissuedomains.methods import default, proust
from tissuedomains.methods.labelling import Labelling
from tissuedomains.methods.model import Model
from tissuedomains.methods.steps import Features, Method
from tissuedomains.methods.strands import embed, fit_strands, owners
from tissuedomains.modalities.modality import IMAGE
from tissuedomains.modalities.reduction import ImageReducer, Reducer, fit_normaliser

METHODS: dict[str, Method] = {"default": default, "paper": proust}
MOST_AUTOMATIC = 15
SPOTS_PER_AUTOMATIC_DOMAIN = 10


def fit(cohort: Cohort) -> tuple[Model, dict[str, Labelling]]:
    """The model, and its labelling of each section by name."""
    settings, progress = cohort.settings, cohort.progress
    method = METHODS[settings.preset]
    surveys, molecules = survey_all(cohort)
    batches, resolution = cohort.batches(), surveys[0].resolution
    reducers = {name: _fit_reducer(method, name, surveys, batches, cohort) for name in molecules}
    del surveys
    sections, image = _score_all(cohort, reducers)
    cohort.release()
    strands, decided = fit_strands(
        method, {**reducers, **image}, sections, batches, settings, progress
    )
    embeddings = []
    with progress.stage("smoothing"):
        for section in progress.track(sections, len(sections)):
            embeddings.append(embed(strands, section))
            section.modalities.clear()
    if all((one.local == embeddings[0].local[0]).all() for one in embeddings):
        raise InputError("Every spot has the same values, so there are no domains.")
    with progress.stage("batches"):
        atlas = align(embeddings, batches)
    placed = [(own, one.tissue.coordinates) for own, one in zip(embeddings, sections, strict=True)]
    classifier, scores = _fit_classifier(method, placed, cohort)
    record: dict[str, Any] = {
        "settings": transferable(settings),
        "modalities": decided,
        "component_modalities": owners(strands),
        "count_scores": scores,
        "fit": digest(atlas.prototypes)[:16],
        "n_sections": len(sections),
        "n_batches": int(batches.max()) + 1,
    }
    names = [str(number + 1) for number in range(len(classifier.groups))]
    model = Model(record, resolution, strands, atlas, classifier, names)
    with progress.stage("labelling"):
        each = progress.track(
            zip(cohort.sections, sections, embeddings, strict=True), len(sections)
        )
        found = {one.name: model.label(scored, own, one.settings) for one, scored, own in each}
    domains = [one.domains for one in found.values()]
    note_absent_domains(cohort.names, cohort.facts, domains, settings, progress)
    return model, found


def _fit_reducer(
    method: Method, name: str, surveys: Sequence[Survey], batches: Ints, cohort: Cohort
) -> Reducer:
    settings, progress = cohort.settings, cohort.progress
    having = [number for number, one in enumerate(surveys) if name in one.excerpts]
    if len(having) < len(surveys):
        progress.note(f"{len(surveys) - len(having)} sections lack {name}, which was estimated.")
    excerpts = [surveys[number].excerpts.pop(name) for number in having]
    tissues = [
        (Tissue(np.arange(len(one.coordinates)), [one.coordinates], settings.n_neighbours), batch)
        for one, batch in zip(excerpts, batches[having], strict=True)
    ]
    with progress.stage(f"{name} features"):
        normaliser, values = fit_normaliser(name, excerpts, settings, progress)
        pooled = [
            dense(normaliser.transform(one.pooled, normaliser.columns_in(one.names), settings))
            for one in excerpts
            if one.pooled.nnz
        ]
    del excerpts
    with progress.stage(f"{name} embedding"):
        features, rng = (
            Features(values, tissues, 0, pooled),
            stream(settings.seed, f"encode {name}"),
        )
        return Reducer(normaliser, method.project(features, settings, rng))


def _score_all(cohort: Cohort, reducers: Reducers) -> tuple[list[Scored], Reducers]:
    """Also returns the images' reducer, if there are any. Only like channels go together."""
    scored: dict[str, Scored] = {}
    weights, trains = None, cohort.settings.image_features == "autoencoder"
    while waiting := cohort.sections[len(scored) :]:
        # The patch autoencoder is trained on the first image, and then serves the others.
        turn = waiting[:1] if trains and weights is None else waiting
        step = partial(score, {**reducers, IMAGE: ImageReducer([], weights)})
        scored |= cohort.map(step, "reducing sections", turn)
        if image := scored[turn[-1].name].modalities.get(IMAGE):
            weights = weights or image.patch_weights
    sections = list(scored.values())
    kinds = Counter(tuple(o.modalities[IMAGE].channels) for o in sections if IMAGE in o.modalities)
    if not kinds:
        return sections, {}
    reducer = ImageReducer(list(kinds.most_common(1)[0][0]), weights)
    if lacking := [name for name, one in scored.items() if not reducer.admit(one.modalities)]:
        cohort.progress.note(
            f"{examples(lacking, 8)} had no image with the channels {', '.join(reducer.channels)}, "
            "so it was estimated from the molecules."
        )
    return sections, {IMAGE: reducer}


def _fit_classifier(
    method: Method, sections: Sequence[tuple[Embedding, Floats]], cohort: Cohort
) -> tuple[Classifier, Mapping[int, float] | None]:
    """Also returns the score of each count, if the count was chosen here."""
    settings, progress = cohort.settings, cohort.progress
    sample = sample_of(sections, settings.n_neighbours)
    counting_rng, fitting_rng = stream(settings.seed, "clustering").spawn(2)
    count, scores = settings.n_domains, None
    if count is None:
        most = int(np.clip(sample.size // SPOTS_PER_AUTOMATIC_DOMAIN, 2, MOST_AUTOMATIC))
        counts = range(2, most + 1)
        with progress.stage("number of domains"):
            merits = method.score_counts(sample, counts, settings, counting_rng)
        count, scores = counts[int(np.argmax(merits))], dict(zip(counts, merits, strict=True))
    with progress.stage("clustering"):
        clusters = method.cluster(sample, count, settings, fitting_rng)
        classifier = completed(clusters, count, sample, settings.vote)
    if len(classifier.groups) < count:
        cause = "The vote removed the rest" if settings.vote else "The other spots are identical"
        progress.note(f"{len(classifier.groups)} of the {count} domains are left. {cause}.")
    return classifier, scores
