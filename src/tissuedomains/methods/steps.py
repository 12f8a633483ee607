"""The steps in which the methods of `run` differ. `fitting.py` takes them in this order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.random import Generator

from tissuedomains.clustering.partition import Classifier, Sample
from tissuedomains.clustering.states import States
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Floats, Ints, Matrix
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import Projection
from tissuedomains.embedding.contrast import ContrastEncoder
from tissuedomains.embedding.convolution import ConvolutionEncoder
from tissuedomains.modalities.weighting import Block, Share
from tissuedomains.spatial.graph import Graph, joint_graph

type Encoder = ContrastEncoder | ConvolutionEncoder


@dataclass(frozen=True)
class Features:
    """One modality's normalised values, in a sample of each section's spots."""

    values: Matrix
    sections: Sequence[tuple[Tissue, int]]
    """The spots and the batch of each run of rows."""
    n_channels: int = 0
    """Only an image has any."""

    @property
    def batches(self) -> Ints:
        return np.concatenate([np.full(len(own.rows), batch) for own, batch in self.sections])

    @cached_property
    def graph(self) -> Graph:
        return joint_graph([own.graph for own, _ in self.sections])


class Method(Protocol):
    """A method's file."""

    def project(self, features: Features, settings: Settings, rng: Generator, /) -> Projection: ...

    def encode(
        self, scores: Floats, graph: Graph, settings: Settings, is_image: bool, /
    ) -> Encoder: ...

    def weigh(self, blocks: Mapping[str, Block], settings: Settings, /) -> dict[str, Share]: ...

    def find_states(
        self, points: Floats, settings: Settings, rng: Generator, /
    ) -> States | None: ...

    def classify(
        self, sample: Sample, counts: range, settings: Settings, rng: Generator, /
    ) -> tuple[Classifier, list[float]]:
        """At the best of these counts. Also returns the score of each."""
