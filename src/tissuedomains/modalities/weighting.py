"""How many components each modality brings, and how much they weigh."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.kmeans import kmeans
from tissuedomains.core import constants
from tissuedomains.core.arrays import Floats
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.fusion import Embedding

PAPER_LEAD, PAPER_OTHER = 30, 5


@dataclass(frozen=True)
class Block:
    """One modality's components, before it is weighed."""

    embedding: Embedding
    variances: Floats
    n_spatial: int
    """Components with spatial structure."""
    is_histology: bool

    @property
    def signal(self) -> float:
        """The variance of the strongest smoothed component, in units of the noise."""
        return float(self.embedding.coarse.var(axis=0).max()) + 1e-12

    def has_levels(self) -> bool:
        """Whether a few levels fit a component far better than they would fit an even spread."""
        rng = np.random.default_rng(0)
        for column in self.embedding.coarse[:, : min(self.n_spatial, 3)].T:
            values = np.quantile(column - column.mean(), np.linspace(0, 1, 1000))[:, None]
            for count in (2, 3, 4):
                unexplained = kmeans(values, count, n_starts=4, n_steps=20, rng=rng)[1].min()
                if count**2 * unexplained < constants.DISTINCT_LEVELS * np.square(values).sum():
                    return True
        return False


@dataclass(frozen=True)
class Share:
    components: int
    scale: float = 1.0


def stated_counts(blocks: Mapping[str, Block], settings: Settings) -> dict[str, int]:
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
