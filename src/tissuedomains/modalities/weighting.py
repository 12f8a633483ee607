"""How many components each modality brings, and how much they weigh."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.core.arrays import Floats
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.fusion import Embedding

PAPER_LEAD, PAPER_OTHER = 30, 5
LEAD_COMPONENTS = 26
# A modality's strongest component may be this strong, in units of noise, even beside a weak lead.
LEAST_CEILING = 6.0
# Folds, tears and uneven staining are the strongest patterns in most H&E, so it gets this share
# of the lead's strength unless it shows distinct levels.
HISTOLOGY_SHARE = 0.03
DISTINCT = 0.6


@dataclass(frozen=True)
class Block:
    """One modality's components, before it is weighed."""

    embedding: Embedding
    variances: Floats
    n_spatial: int
    """Components with spatial structure."""
    is_histology: bool


@dataclass(frozen=True)
class Share:
    components: int
    scale: float = 1.0


def weigh(blocks: Mapping[str, Block], settings: Settings) -> dict[str, Share]:
    """The user's choices, and for the rest the preset's. A modality may get no components."""
    stated = _stated_counts(blocks, settings)
    if settings.encoder == "autoencoder":
        counts = dict.fromkeys(blocks, PAPER_OTHER) | {next(iter(blocks)): PAPER_LEAD} | stated
        counts = _apportion(counts, settings.weights)
        return {name: Share(min(counts[name], one.embedding.width)) for name, one in blocks.items()}
    spatial = [
        name for name, block in blocks.items() if block.n_spatial or name in settings.weights
    ]
    lead = next(iter(spatial or blocks))
    counts = {name: min(max(blocks[name].n_spatial, 1), LEAD_COMPONENTS) for name in spatial}
    counts = dict.fromkeys(blocks, 0) | counts | {lead: LEAD_COMPONENTS} | stated
    shares = {}
    for name, block in blocks.items():
        ceiling = max(_signal(blocks[lead]), LEAST_CEILING)
        if name != lead and block.is_histology and not _has_levels(block):
            ceiling = HISTOLOGY_SHARE * _signal(blocks[lead])
        weight = settings.weights.get(name, 1.0) * min(ceiling / _signal(block), 1)
        shares[name] = Share(min(counts[name], block.embedding.width), math.sqrt(weight))
    return shares


def _has_levels(block: Block) -> bool:
    """Whether a few levels fit a component far better than they would fit an even spread."""
    rng = np.random.default_rng(0)
    for column in block.embedding.coarse[:, : min(block.n_spatial, 3)].T:
        values = np.quantile(column - column.mean(), np.linspace(0, 1, 1000))[:, None]
        for count in (2, 3, 4):
            unexplained = kmeans(values, count, n_starts=4, n_steps=20, rng=rng)[1].min()
            if count**2 * unexplained < DISTINCT * np.square(values).sum():
                return True
    return False


def _signal(block: Block) -> float:
    """The variance of the strongest smoothed component, in units of the noise."""
    return float(block.embedding.coarse.var(axis=0).max()) + 1e-12


def _stated_counts(blocks: Mapping[str, Block], settings: Settings) -> dict[str, int]:
    counts = {}
    if settings.gene_share is not None and "rna" in blocks:
        total = PAPER_LEAD + PAPER_OTHER
        genes = math.ceil(round(settings.gene_share * total, 9))
        counts = {name: math.ceil((total - genes) / max(len(blocks) - 1, 1)) for name in blocks}
        counts["rna"] = genes
    for name in blocks.keys() & settings.variance_fraction.keys():
        explained = np.cumsum(blocks[name].variances, dtype=float)
        wanted = settings.variance_fraction[name] * explained[-1]
        counts[name] = int(np.searchsorted(explained, wanted)) + 1
    return counts | {
        name: settings.components[name] for name in blocks if name in settings.components
    }


def _apportion(counts: Mapping[str, int], weights: Mapping[str, float]) -> dict[str, int]:
    """A full-covariance mixture ignores a column's scale, so weights move components instead."""
    claims = {name: count * weights.get(name, 1.0) for name, count in counts.items()}
    per_claim = sum(counts.values()) / max(sum(claims.values()), 1e-30)
    return {name: round(claim * per_claim) for name, claim in claims.items()}
