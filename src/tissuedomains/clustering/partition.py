"""From an embedding to numbered domains."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tissuedomains.clustering.consensus import Consensus
from tissuedomains.clustering.hierarchy import Domains, Split, likeliest, refinements, without_empty
from tissuedomains.clustering.mixture import Mixtures
from tissuedomains.clustering.ordering import Layout, overlaid
from tissuedomains.clustering.vote import majority_vote
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.embedding.fusion import Embedding, stacked
from tissuedomains.spatial.graph import Graph, joint_graph, neighbour_graph
from tissuedomains.spatial.sampling import sample_sizes, spread_sample

# Models are fitted on at most this many spots, and then label all of them.
FIT_SAMPLE = 10_000


@dataclass(frozen=True)
class Sample:
    """Spots in an order of their own, so that the input's order does not matter."""

    embedding: Embedding
    graph: Graph
    places: Floats
    """Coordinates in which each section has the same centre and size."""
    sections: list[tuple[Ints, Floats]]
    """Each section's rows of the sample, and their true coordinates."""

    @property
    def size(self) -> int:
        return len(self.embedding.local)


@dataclass(frozen=True)
class Classifier:
    """Labels the spots of any section, with the same domains."""

    clusters: Consensus | Mixtures
    vote: int
    kept: Ints
    """The clusters that won a spot."""
    splits: list[Split]
    """They make up for the others."""
    groups: Ints
    """The final code of each."""

    def predict(self, embedding: Embedding, coordinates: Floats) -> tuple[Domains, Floats | None]:
        """Also returns the spots' votes, if the clusters come from any."""
        if isinstance(self.clusters, Mixtures):
            found, votes = likeliest(self.clusters.predict(embedding.fine)[0]), None
        else:
            found, votes = self.clusters.predict(embedding)
        labels = majority_vote(found.labels, coordinates, self.vote)
        probabilities = found.probabilities
        if len(self.kept) < len(probabilities):
            probabilities = probabilities[self.kept]
            is_kept, codes = np.isin(labels, self.kept), np.searchsorted(self.kept, labels)
            labels = np.where(is_kept, codes, probabilities.argmax(axis=0))
        domains = Domains(labels, probabilities)
        for split in self.splits:
            domains = split.apply(domains, embedding.fine + embedding.local)
        return domains.regroup(self.groups), votes


def sample_of(sections: Sequence[tuple[Embedding, Floats]], n_neighbours: int) -> Sample:
    """Takes each section's embedding and coordinates."""
    sizes = sample_sizes([len(coordinates) for _, coordinates in sections], FIT_SAMPLE)
    parts, coordinates = [], []
    for (embedding, own), size in zip(sections, sizes, strict=True):
        rows = spread_sample(embedding.local[:, 0], size)
        parts.append(embedding.rows(rows))
        coordinates.append(own[rows])
    embedding = stacked(parts)
    order = np.argsort(embedding.local[:, 0], kind="stable")
    graph = joint_graph([neighbour_graph(own, n_neighbours) for own in coordinates])
    rows_of_each = np.split(np.argsort(order), np.cumsum(sizes[:-1], dtype=int))
    return Sample(
        embedding.rows(order),
        Graph(graph.nearest[order][:, order]),
        overlaid(coordinates)[order],
        list(zip(rows_of_each, coordinates, strict=True)),
    )


def completed(
    clusters: Consensus | Mixtures, found: Domains, count: int, sample: Sample, vote: int
) -> Classifier:
    """With splits for the clusters that won no spot, and numbered in the tissue's order."""
    labels = found.labels.copy()
    for rows, coordinates in sample.sections:
        labels[rows] = majority_vote(labels[rows], coordinates, vote)
    domains, points = without_empty(labels, found.probabilities), sample.embedding
    missing = 0 if vote else count - domains.count
    steps = list(islice(refinements(domains, points.fine + points.local), missing))
    domains = steps[-1][1] if steps else domains
    groups = Layout.of(domains.members, sample.places, sample.graph, points.fine).ranks()
    return Classifier(clusters, vote, np.unique(labels), [s for s, _ in steps], groups)
