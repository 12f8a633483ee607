"""From an embedding to numbered domains."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tissuedomains.clustering.consensus import Consensus, fit_consensus
from tissuedomains.clustering.count import count_merits, silhouettes
from tissuedomains.clustering.ensemble import fit_ensemble
from tissuedomains.clustering.hierarchy import Domains, Split, refinements, without_empty
from tissuedomains.clustering.merging import Criterion
from tissuedomains.clustering.mixture import Mixtures, best_mixture
from tissuedomains.clustering.ordering import overlaid, tissue_order
from tissuedomains.clustering.vote import majority_vote
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import thread_map
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.fusion import Embedding, stacked
from tissuedomains.spatial.graph import Graph, joint_graph, neighbour_graph
from tissuedomains.spatial.sampling import sample_sizes, spread_sample

# Models are fitted on at most this many spots, and then label all of them.
FIT_SAMPLE = 20_000
# A small section's candidates vary more and cost less, so it gets more of them.
SMALL_SAMPLE, MOST_REPEATS = 7000, 3
MOST_AUTOMATIC = 15
SPOTS_PER_AUTOMATIC_DOMAIN = 10
CLUSTERS_PER_DOMAIN = (1.0, 1.25, 1.5, 2.0)
COUNTING_SIZES = (6, 12, 20)
WITHIN_A_COUNT = Criterion(coherence=2.0, balance=0.35)
# Balance would reward any extra domain.
ACROSS_COUNTS = Criterion(coherence=1.4, balance=0.0)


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

    def predict(self, embedding: Embedding, coordinates: Floats) -> Domains:
        probabilities = _probabilities(self.clusters, embedding)
        labels = majority_vote(probabilities.argmax(axis=0), coordinates, self.vote)
        if len(self.kept) < len(probabilities):
            probabilities = probabilities[self.kept]
            is_kept, codes = np.isin(labels, self.kept), np.searchsorted(self.kept, labels)
            labels = np.where(is_kept, codes, probabilities.argmax(axis=0))
        domains = Domains(labels, probabilities)
        for split in self.splits:
            domains = split.apply(domains, embedding.fine + embedding.local)
        return domains.regroup(self.groups)


def fit_classifier(
    sections: Sequence[tuple[Embedding, Floats]],
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Classifier, dict[int, float]]:
    """Takes each section's embedding and coordinates.

    Also returns the score of each count, if the count was chosen here.
    """
    sample = _sample(sections, settings.n_neighbours)
    counting_rng, fitting_rng = rng.spawn(2)
    count, scores = settings.n_domains, {}
    if count is None:
        with progress.stage("number of domains"):
            scores = _score_counts(sample, settings, counting_rng, progress)
        count = max(scores, key=scores.__getitem__)
    with progress.stage("clustering"):
        fit = _mixture if settings.clustering == "mixture" else _consensus
        classifier = _completed(fit(sample, count, settings, fitting_rng), count, sample, settings)
    if len(classifier.groups) < count:
        cause = "The vote removed the rest" if settings.vote else "The other spots are identical"
        progress.note(f"{len(classifier.groups)} of the {count} domains are left. {cause}.")
    return classifier, scores


def _sample(sections: Sequence[tuple[Embedding, Floats]], n_neighbours: int) -> Sample:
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


def _probabilities(clusters: Consensus | Mixtures, embedding: Embedding) -> Floats:
    if isinstance(clusters, Mixtures):
        return clusters.predict(embedding.fine)[0]
    return clusters.predict(embedding)


def _completed(
    clusters: Consensus | Mixtures, count: int, sample: Sample, settings: Settings
) -> Classifier:
    probabilities = _probabilities(clusters, sample.embedding)
    labels = probabilities.argmax(axis=0)
    for rows, coordinates in sample.sections:
        labels[rows] = majority_vote(labels[rows], coordinates, settings.vote)
    domains, points = without_empty(labels, probabilities), sample.embedding
    missing = 0 if settings.vote else count - domains.count
    steps = list(islice(refinements(domains, points.fine + points.local), missing))
    domains = steps[-1][1] if steps else domains
    groups = np.argsort(tissue_order(domains.members, sample.places, sample.graph, points.fine))
    return Classifier(clusters, settings.vote, np.unique(labels), [s for s, _ in steps], groups)


def _consensus(
    sample: Sample, count: int, settings: Settings, rng: np.random.Generator
) -> Consensus:
    sizes = [min(int(np.ceil(count * share)), sample.size) for share in CLUSTERS_PER_DOMAIN]
    batches = fit_ensemble(
        sample.embedding,
        sample.graph,
        sizes=sizes,
        counts=[count],
        criterion=WITHIN_A_COUNT,
        n_starts=round(settings.n_starts * np.clip(SMALL_SAMPLE / sample.size, 1, MOST_REPEATS)),
        rng=rng,
    )
    return fit_consensus(batches, count, rng)


def _mixture(sample: Sample, count: int, settings: Settings, rng: np.random.Generator) -> Mixtures:
    return best_mixture(sample.embedding.fine, count, n_starts=settings.n_starts, rng=rng)


def _score_counts(
    sample: Sample, settings: Settings, rng: np.random.Generator, progress: Progress
) -> dict[int, float]:
    most = int(np.clip(sample.size // SPOTS_PER_AUTOMATIC_DOMAIN, 2, MOST_AUTOMATIC))
    counts = range(2, most + 1)
    if settings.clustering == "mixture":
        points = sample.embedding.fine
        tasks = zip(counts, rng.spawn(len(counts)), strict=True)
        mixtures = thread_map(lambda task: _mixture(sample, task[0], settings, task[1]), tasks)
        labellings = [
            one.predict(points)[0].argmax(axis=0) for one in progress.track(mixtures, len(counts))
        ]
        return dict(zip(counts, silhouettes(points, labellings), strict=True))
    sizes = [min(size, sample.size) for size in COUNTING_SIZES]
    batches = fit_ensemble(
        sample.embedding,
        sample.graph,
        sizes=sizes,
        counts=counts,
        criterion=ACROSS_COUNTS,
        n_starts=2,
        rng=rng,
    )
    return dict(zip(counts, count_merits(batches, counts, sample.size), strict=True))
