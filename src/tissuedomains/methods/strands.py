"""Each modality's way into the joint embedding, and fitting it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tissuedomains.cohort.scoring import Reducers, Scored
from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import stream
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.contrast import ContrastEncoder
from tissuedomains.embedding.convolution import ConvolutionEncoder
from tissuedomains.embedding.fusion import Embedding, fill_missing, fit_filler, fuse, interleaving
from tissuedomains.methods.steps import Features, Method
from tissuedomains.modalities.reduction import ImageReducer, Reducer
from tissuedomains.modalities.weighting import Block
from tissuedomains.spatial.sampling import sample_sizes, window_rows

# Smoothing and weights are chosen on windows that hold at most this many spots in all.
WINDOW_SPOTS = 30_000


@dataclass(frozen=True)
class Strand:
    reducer: Reducer | ImageReducer
    """From counts or pixels to a few numbers a spot."""
    encoder: ContrastEncoder | ConvolutionEncoder
    """From those to components, smoothed over the tissue."""
    components: int
    scale: float
    filler: Embedding
    """Estimates them from the other modalities, where this one was not measured."""


def owners(strands: Mapping[str, Strand]) -> list[str]:
    """The modality of each column of the embedding."""
    widths = [strand.components for strand in strands.values()]
    return np.repeat(list(strands), widths)[interleaving(widths)].tolist()


def embed(strands: Mapping[str, Strand], section: Scored) -> Embedding:
    parts, present = {}, dict.fromkeys(strands, np.zeros(len(section.tissue.rows), bool))
    for name in strands.keys() & section.modalities.keys():
        strand, modality = strands[name], section.modalities[name]
        graph, present[name] = section.tissue.among(modality.present).graph, modality.present
        own = strand.encoder.transform(modality.features, graph, strand.components)
        parts[name] = own.scaled(strand.scale)
    widths = {name: strand.components for name, strand in strands.items()}

    def filled(name: str) -> Embedding:
        if present[name].all():
            return parts[name]
        predictors = _predictors(name, widths, parts, present)
        return fill_missing(parts.get(name), present[name], predictors, strands[name].filler)

    return fuse([filled(name) for name in strands])


def fit_strands(
    method: Method,
    reducers: Reducers,
    sections: Sequence[Scored],
    batches: Ints,
    settings: Settings,
    progress: Progress,
) -> tuple[dict[str, Strand], dict[str, dict[str, Any]]]:
    """Also returns what was decided for each modality. Some may get no strand."""
    sizes = sample_sizes([len(one.tissue.rows) for one in sections], WINDOW_SPOTS)
    windows = [_windows(one, size) for one, size in zip(sections, sizes, strict=True)]
    encoders, blocks, present, facts = {}, {}, {}, {}
    for name, reducer in reducers.items():
        with progress.stage(f"{name} embedding"):
            features, present[name] = _in_windows(name, sections, windows, batches)
            scores, graph, projection = features.values, features.graph, None
            if is_image := isinstance(reducer, ImageReducer):
                # Its features were unknown at the first look, so they are projected only now.
                n_channels = 1 if settings.image_features == "network" else len(reducer.channels)
                rng = stream(settings.seed, f"encode {name}")
                projection = method.project(replace(features, n_channels=n_channels), settings, rng)
                scores = projection.transform(scores)
            encoder = method.encode(scores, graph, settings, is_image)
            having = [one.modalities[name] for one in sections if name in one.modalities]
            embedding, is_histology = encoder.transform(scores, graph), having[0].is_histology
            blocks[name] = Block(embedding, encoder.variances, encoder.n_spatial, is_histology)
        encoders[name] = replace(encoder, projection=encoder.projection.after(projection))
        facts[name] = {"spots": sum(len(one.features) for one in having)}
        facts[name] |= {"features": features.values.shape[1]} | reducer.facts
    shares = method.weigh(blocks, settings) if blocks else {}
    widths = {name: share.components for name, share in shares.items() if share.components}
    if not widths:
        raise InputError("These weights leave no modality any component. Raise one of them.")
    for name in (name for name in blocks if not blocks[name].n_spatial):
        outcome = "its domains may be chance" if name in widths else "it was left out"
        progress.note(f"The {name} modality has no spatial structure, so {outcome}.")
    parts = {n: blocks[n].embedding.leading(widths[n]).scaled(shares[n].scale) for n in widths}
    strands = {
        name: Strand(
            reducers[name],
            encoders[name],
            widths[name],
            shares[name].scale,
            fit_filler(parts[name], present[name], _predictors(name, widths, parts, present)),
        )
        for name in widths
    }
    return strands, {name: vars(shares[name]) | facts[name] for name in blocks}


def _windows(section: Scored, size: int) -> Ints:
    complete = (one.features for one in section.modalities.values() if one.present.all())
    return window_rows(next(complete, section.tissue.coordinates), size)


def _in_windows(
    name: str, sections: Sequence[Scored], windows: Sequence[Ints], batches: Ints
) -> tuple[Features, Bools]:
    """The windows' values with every batch at one mean, and which of their spots have them."""
    values, tissues, present = [], [], []
    for section, rows, batch in zip(sections, windows, batches, strict=True):
        chosen = np.zeros(len(section.tissue.rows), bool)
        if one := section.modalities.get(name):
            chosen[rows] = one.present[rows]
            chosen &= chosen.sum() > 1
            if chosen.any():
                values.append(one.features[chosen[one.present]])
                tissues.append((section.tissue.among(chosen), batch))
        present.append(chosen[rows])
    if not values:
        raise InputError(f"Too few spots have {name}. Leave it out with --weight {name}=0.")
    features = Features(np.vstack(values, dtype=np.float32), tissues)
    joined, owner = features.values, features.batches
    mean = joined.mean(axis=0)
    for batch in np.unique(owner) if np.ptp(owner) else ():
        joined[owner == batch] -= joined[owner == batch].mean(axis=0) - mean
    return features, np.concatenate(present)


def _predictors(
    name: str,
    widths: Mapping[str, int],
    parts: Mapping[str, Embedding],
    present: Mapping[str, Bools],
) -> Floats:
    n_spots = len(present[name])
    predictors = [np.zeros((n_spots, 0), np.float32)]
    for other in sorted(widths.keys() - {name}):
        predictors.append(np.zeros((n_spots, widths[other]), np.float32))
        if other in parts:
            predictors[-1][present[other]] = parts[other].coarse
    return np.hstack(predictors)
