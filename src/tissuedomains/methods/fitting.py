"""Fitting a model to a cohort, which may be of one section.

Each section is read twice, and never held beside another: once for an excerpt to fit the
reduction on, and once to reduce all of its spots. The rest works on those few numbers a spot.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tissuedomains.clustering.batches import Atlas, align
from tissuedomains.clustering.partition import Classifier, sample_of
from tissuedomains.clustering.states import States
from tissuedomains.cohort.cohort import Cohort
from tissuedomains.cohort.design import LIKE_SAMPLES, note_absent_domains
from tissuedomains.cohort.scoring import Reducers, Scored, score
from tissuedomains.cohort.survey import Survey, survey_all
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Bools, Ints
from tissuedomains.core.cache import digest
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.parallel import stream
from tissuedomains.core.settings import Settings, transferable
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.methods import default, proust
from tissuedomains.methods.labelling import Labelling
from tissuedomains.methods.model import Model
from tissuedomains.methods.scale import chosen_scale
from tissuedomains.methods.steps import Features, Method
from tissuedomains.methods.strands import Strand, embed, fit_strands, owners
from tissuedomains.modalities.modality import IMAGE
from tissuedomains.modalities.reduction import ImageReducer, Reducer, fit_normaliser
from tissuedomains.spatial.sampling import pooled_sample

METHODS: dict[str, Method] = {"default": default, "paper": proust}
UNLIKE = (
    "{} shared too little structure with the other samples to tell a batch effect from other "
    "tissue, and stayed uncorrected. If it is the same tissue, give --batch sample."
)
STATE_SAMPLE = 4000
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
    steps, size = chosen_scale(sections, settings)
    scaled = replace(settings, smoothing=steps)

    def encoded(within: Ints) -> tuple[dict[str, Strand], Any, list[Embedding], Atlas, Bools]:
        every = {**reducers, **image}
        strands, decided = fit_strands(method, every, sections, within, scaled, progress)
        with progress.stage("smoothing"):
            embeddings = [embed(strands, one) for one in progress.track(sections, len(sections))]
        if all((one.local == embeddings[0].local[0]).all() for one in embeddings):
            raise InputError("Every spot has the same values, so there are no domains.")
        with progress.stage("batches"):
            is_wary = method is default and settings.batch == LIKE_SAMPLES
            atlas, unlike = align(embeddings, batches, is_wary=is_wary)
        return strands, decided, embeddings, atlas, unlike

    strands, decided, embeddings, atlas, unlike = encoded(batches)
    if unlike.mean() >= 1 / 2:
        # What sets these sections apart is their tissue, so the components should show it.
        strands, decided, embeddings, atlas, _ = encoded(0 * batches)
    if unlike.any():
        progress.note(UNLIKE.format(examples(np.array(cohort.names)[unlike], 8)))
    for section in sections:
        section.modalities.clear()
    with progress.stage("clustering"):
        tissues = [one.tissue for one in sections]
        states, classifier, scores = fit_classifier(method, embeddings, tissues, scaled)
    if len(classifier.groups) < (settings.n_domains or 0):
        cause = "The vote removed the rest" if settings.vote else "The other spots are identical"
        progress.note(
            f"{len(classifier.groups)} of the {settings.n_domains} domains are left. {cause}."
        )
    record: dict[str, Any] = {
        "settings": transferable(settings),
        "modalities": decided,
        "component_modalities": owners(strands),
        "count_scores": scores,
        "has_structure": any(strand.encoder.n_spatial for strand in strands.values()),
        "domain_size": size if method is default else None,
        "fit": digest(atlas.prototypes)[:16],
        "n_sections": len(sections),
        "n_batches": int(batches.max()) + 1,
    }
    names = [str(number + 1) for number in range(len(classifier.groups))]
    model = Model(record, resolution, strands, atlas, states, classifier, names)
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
    del excerpts
    with progress.stage(f"{name} embedding"):
        rng = stream(settings.seed, f"encode {name}")
        return Reducer(normaliser, method.project(Features(values, tissues), settings, rng))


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


def fit_classifier(
    method: Method, embeddings: list[Embedding], tissues: Sequence[Tissue], settings: Settings
) -> tuple[States | None, Classifier, Mapping[int, float] | None]:
    """Adds each section's mix to `embeddings`. Also returns the counts' scores, if it chose one."""
    points = pooled_sample([one.local for one in embeddings], STATE_SAMPLE)
    if states := method.find_states(points, settings, stream(settings.seed, "states")):
        for number, tissue in enumerate(tissues):
            embeddings[number] = states.described(embeddings[number], tissue.graph)
    sample = sample_of(
        [(own, one.coordinates) for own, one in zip(embeddings, tissues, strict=True)],
        settings.n_neighbours,
    )
    most = int(np.clip(sample.size // SPOTS_PER_AUTOMATIC_DOMAIN, 2, MOST_AUTOMATIC))
    counts = range(settings.n_domains or 2, (settings.n_domains or most) + 1)
    classifier, merits = method.classify(
        sample, counts, settings, stream(settings.seed, "clustering")
    )
    return (
        states,
        classifier,
        None if settings.n_domains else dict(zip(counts, merits, strict=True)),
    )
