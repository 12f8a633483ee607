"""Embedding each modality, and fusing them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.contrast import fit_contrast_encoder
from tissuedomains.embedding.fusion import Embedding, fill_missing, fuse
from tissuedomains.modalities.modality import Modality
from tissuedomains.modalities.weighting import Block, weigh
from tissuedomains.spatial.graph import Graph, neighbour_graph


@dataclass(frozen=True)
class Tissue:
    """The spots that are analysed."""

    usable: Bools
    coordinates: Floats
    graph: Graph
    n_neighbours: int

    def graph_among(self, present: Bools) -> Graph:
        if present.all():
            return self.graph
        return neighbour_graph(self.coordinates[present], self.n_neighbours)


@dataclass(frozen=True)
class Encoded:
    block: Block
    present: Bools
    facts: dict[str, Any]


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Each purpose has its own draws, so that adding a modality does not move the others'."""
    return np.random.default_rng([seed, *purpose.encode()])


def encode(
    name: str, modality: Modality, tissue: Tissue, settings: Settings, progress: Progress
) -> Encoded:
    features, graph = modality.features, tissue.graph_among(modality.present)
    rng, is_image = stream(settings.seed, f"encode {name}"), modality.n_channels > 0
    facts = {"features": features.shape[1], "spots": features.shape[0]}
    with progress.stage(f"{name} embedding"):
        if settings.encoder == "contrast":
            encoder = fit_contrast_encoder(features, graph, settings, keeps_edges=is_image, rng=rng)
            block = Block(
                encoder.transform(features, graph),
                encoder.variances,
                encoder.n_spatial,
                modality.is_histology,
            )
            return Encoded(
                block, modality.present, facts | {"smoothing_steps": encoder.steps[:8].tolist()}
            )
        from tissuedomains.embedding.graph_autoencoder import fit_graph_autoencoder

        scores = fit_graph_autoencoder(
            features,
            graph,
            settings,
            n_channels=max(modality.n_channels, 1),
            width=settings.channel_width if is_image else settings.gene_width,
            rng=rng,
            progress=progress,
        ).transform(features, graph)
    variances = scores.var(axis=0)
    rank = max(int((variances > 1e-8 * variances[0]).sum()), 1)
    embedding = Embedding(scores, scores, scores).leading(rank)
    return Encoded(
        Block(embedding, variances[:rank], rank, modality.is_histology), modality.present, facts
    )


def combine(
    encoded: Mapping[str, Encoded], settings: Settings, progress: Progress
) -> tuple[Embedding, list[str], dict[str, dict[str, Any]]]:
    """The joint embedding, each column's modality, and what was decided for each modality."""
    shares = weigh({name: one.block for name, one in encoded.items()}, settings)
    parts = {
        name: encoded[name].block.embedding.leading(share.components).scaled(share.scale)
        for name, share in shares.items()
        if share.components
    }
    if not parts:
        raise InputError("These weights leave no component of any modality. Raise one of them.")
    for name, one in encoded.items():
        if not one.block.n_spatial:
            outcome = "its domains may be chance" if name in parts else "it was left out"
            progress.note(f"The {name} modality has no spatial structure, so {outcome}.")
    complete = {name: _completed(name, parts, encoded) for name in parts}
    facts = {
        name: one.facts | {"components": shares[name].components, "scale": shares[name].scale}
        for name, one in encoded.items()
    }
    return *fuse(complete), facts


def _completed(
    name: str, parts: Mapping[str, Embedding], encoded: Mapping[str, Encoded]
) -> Embedding:
    present = encoded[name].present
    if present.all():
        return parts[name]
    predictors = [np.zeros((len(present), 0), np.float32)]
    for other in sorted(parts.keys() - {name}):
        predictors.append(np.zeros((len(present), parts[other].width), np.float32))
        predictors[-1][encoded[other].present] = parts[other].coarse
    return fill_missing(parts[name], present, np.hstack(predictors))
