"""Embedding each modality on the graph, and fusing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Bools, Floats, Ints, Matrix
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import Projection
from tissuedomains.embedding.contrast import (
    ContrastEncoder,
    fit_contrast_encoder,
    n_smoothed_axes,
    subspace,
    with_pooled_axes,
    with_smoothed_axes,
)
from tissuedomains.embedding.convolution import ConvolutionEncoder, fit_convolution_encoder
from tissuedomains.embedding.fusion import Embedding, fill_missing, fit_filler, fuse, interleaving
from tissuedomains.modalities.modality import Modality
from tissuedomains.modalities.weighting import Block, weigh
from tissuedomains.spatial.graph import Graph, joint_graph, neighbour_graph
from tissuedomains.spatial.sampling import sample_sizes, window_rows

# Smoothing and weights are chosen on windows that hold at most this many spots in all.
WINDOW_SPOTS = 30_000


@dataclass(frozen=True)
class Strand:
    """One modality's way into the joint embedding."""

    encoder: ContrastEncoder | ConvolutionEncoder
    components: int
    scale: float
    filler: Embedding
    """Estimates it from the other modalities, where it was not measured."""


@dataclass(frozen=True)
class Fusion:
    strands: dict[str, Strand]

    @property
    def owners(self) -> list[str]:
        """The modality of each column."""
        widths = [strand.components for strand in self.strands.values()]
        return np.repeat(list(self.strands), widths)[interleaving(widths)].tolist()

    def transform(self, modalities: Mapping[str, Modality], tissue: Tissue) -> Embedding:
        parts, present = {}, dict.fromkeys(self.strands, np.zeros(len(tissue.rows), bool))
        for name in self.strands.keys() & modalities.keys():
            strand, present[name] = self.strands[name], modalities[name].present
            graph = tissue.among(present[name]).graph
            own = strand.encoder.transform(modalities[name].features, graph, strand.components)
            parts[name] = own.scaled(strand.scale)
        widths = {name: strand.components for name, strand in self.strands.items()}
        return fuse(
            [
                parts[name]
                if present[name].all()
                else fill_missing(
                    parts.get(name),
                    present[name],
                    _predictors(name, widths, parts, present),
                    strand.filler,
                )
                for name, strand in self.strands.items()
            ]
        )


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Each purpose has its own draws, so that adding a modality does not move the others'."""
    return np.random.default_rng([seed, *purpose.encode()])


def fit_projection(
    name: str,
    features: Matrix,
    sections: Sequence[tuple[Floats, int]],
    settings: Settings,
    progress: Progress,
    n_channels: int = 0,
    pooled: Sequence[Floats] = (),
) -> Projection:
    """From features to scores.

    `sections` are the rows' coordinates and batch, in runs. Only images have `n_channels`, and
    only large sections have `pooled` areas.
    """
    rng = stream(settings.seed, f"encode {name}")
    batches = np.concatenate([np.full(len(own), batch) for own, batch in sections])

    def graph() -> Graph:
        return joint_graph([neighbour_graph(own, settings.n_neighbours) for own, _ in sections])

    with progress.stage(f"{name} embedding"):
        if settings.encoder == "contrast":
            projection = subspace(features, settings, rng, batches if np.ptp(batches) else None)
            if pooled:
                return with_pooled_axes(projection, pooled, stream(settings.seed, "pools"))
            is_sought = settings.contrast_weight and not n_channels
            if is_sought and n_smoothed_axes(projection, len(batches)):
                return with_smoothed_axes(projection, features, graph(), batches)
            return projection
        from tissuedomains.embedding.graph_autoencoder import fit_graph_autoencoder

        loadings = fit_graph_autoencoder(
            features,
            graph(),
            settings,
            n_channels=max(n_channels, 1),
            width=settings.channel_width if n_channels else settings.gene_width,
            rng=rng,
            progress=progress,
        )
    return Projection(np.zeros(len(loadings), np.float32), loadings)


def fit_fusion(
    names: Sequence[str],
    sections: Sequence[tuple[Mapping[str, Modality], Tissue]],
    batches: Ints,
    settings: Settings,
    progress: Progress,
) -> tuple[Fusion, dict[str, dict[str, Any]]]:
    """Also returns what was decided for each modality."""
    sizes = sample_sizes([len(tissue.rows) for _, tissue in sections], WINDOW_SPOTS)
    windows = [_windows(*one, size) for one, size in zip(sections, sizes, strict=True)]
    encoders, blocks, present = {}, {}, {}
    for name in names:
        with progress.stage(f"{name} embedding"):
            scores, graph, present[name] = _in_windows(name, sections, windows, batches)
            encoders[name] = encoder = (
                fit_contrast_encoder(scores, graph, settings, keeps_edges=name == "image")
                if settings.encoder == "contrast"
                else fit_convolution_encoder(scores, graph)
            )
            is_histology = any(own[name].is_histology for own, _ in sections if name in own)
            embedding = encoder.transform(scores, graph)
            blocks[name] = Block(embedding, encoder.variances, encoder.n_spatial, is_histology)
    shares = weigh(blocks, settings) if blocks else {}
    widths = {name: share.components for name, share in shares.items() if share.components}
    if not widths:
        raise InputError("These weights leave no modality any component. Raise one of them.")
    for name in (name for name in names if not blocks[name].n_spatial):
        outcome = "its domains may be chance" if name in widths else "it was left out"
        progress.note(f"The {name} modality has no spatial structure, so {outcome}.")
    parts = {
        name: blocks[name].embedding.leading(widths[name]).scaled(shares[name].scale)
        for name in widths
    }
    strands = {
        name: Strand(
            encoders[name],
            widths[name],
            shares[name].scale,
            fit_filler(parts[name], present[name], _predictors(name, widths, parts, present)),
        )
        for name in widths
    }
    facts: dict[str, dict[str, Any]] = {name: vars(shares[name]).copy() for name in names}
    for name, encoder in encoders.items():
        if isinstance(encoder, ContrastEncoder):
            facts[name]["smoothing_steps"] = encoder.steps[:8].tolist()
    return Fusion(strands), facts


def _windows(modalities: Mapping[str, Modality], tissue: Tissue, size: int) -> Ints:
    complete = (one.features for one in modalities.values() if one.present.all())
    return window_rows(next(complete, tissue.coordinates), size)


def _in_windows(
    name: str,
    sections: Sequence[tuple[Mapping[str, Modality], Tissue]],
    windows: Sequence[Ints],
    batches: Ints,
) -> tuple[Floats, Graph, Bools]:
    """The windows' scores with every batch at one mean, their graph, and which spots have them."""
    scores, graphs, present, owners = [], [], [], []
    for (modalities, tissue), rows, batch in zip(sections, windows, batches, strict=True):
        chosen = np.zeros(len(tissue.rows), bool)
        if name in modalities:
            one = modalities[name]
            chosen[rows] = one.present[rows]
            chosen &= chosen.sum() > 1
            if chosen.any():
                scores.append(one.features[chosen[one.present]])
                graphs.append(tissue.among(chosen).graph)
                owners.append(np.full(chosen.sum(), batch))
        present.append(chosen[rows])
    if not scores:
        raise InputError(f"Too few spots have {name}. Leave it out with --weight {name}=0.")
    joined, owner = np.vstack(scores), np.concatenate(owners)
    mean = joined.mean(axis=0)
    for batch in np.unique(owner) if np.ptp(owner) else ():
        joined[owner == batch] -= joined[owner == batch].mean(axis=0) - mean
    return joined, joint_graph(graphs), np.concatenate(present)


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
