"""From an embedding to numbered domains."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.consensus import fit_consensus
from tissuedomains.clustering.count import count_merits, silhouettes
from tissuedomains.clustering.ensemble import fit_ensemble
from tissuedomains.clustering.hierarchy import Domains, refine, without_empty
from tissuedomains.clustering.mixture import Mixtures, best_mixture
from tissuedomains.clustering.ordering import tissue_order
from tissuedomains.clustering.vote import majority_vote
from tissuedomains.core.arrays import Floats
from tissuedomains.core.parallel import thread_map
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.spatial.graph import Graph, neighbour_graph
from tissuedomains.spatial.sampling import spread_sample

# Models are fitted on at most this many spots, and then label all of them.
FIT_SAMPLE = 20_000
MOST_AUTOMATIC = 15
SPOTS_PER_AUTOMATIC_DOMAIN = 10
CLUSTERS_PER_DOMAIN = (1.0, 1.25, 1.5, 2.0)
COUNTING_SIZES = (6, 12, 20)


@dataclass(frozen=True)
class Sample:
    """Spots in an order of their own, so that the input's order does not matter."""

    embedding: Embedding
    graph: Graph

    @property
    def size(self) -> int:
        return len(self.embedding.local)


def partition(
    embedding: Embedding,
    coordinates: Floats,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[Domains, dict[int, float]]:
    """Returns the domains, and the score of each count if the count was chosen here."""
    rows = spread_sample(embedding.local[:, 0], FIT_SAMPLE)
    graph = neighbour_graph(coordinates[rows], settings.n_neighbours)
    sample = Sample(embedding.map(lambda values: values[rows]), graph)
    counting_rng, fitting_rng = rng.spawn(2)
    count, scores = settings.n_domains, {}
    if count is None:
        with progress.stage("number of domains"):
            scores = _score_counts(sample, settings, counting_rng, progress)
        count = max(scores, key=scores.__getitem__)
    with progress.stage("clustering"):
        if settings.clustering == "mixture":
            mixture = _mixture(sample, count, settings, fitting_rng)
            probabilities = mixture.predict(embedding.fine)[0]
        else:
            sizes = [min(int(np.ceil(count * share)), sample.size) for share in CLUSTERS_PER_DOMAIN]
            batches = fit_ensemble(
                sample.embedding,
                graph,
                sizes=sizes,
                counts=[count],
                n_starts=settings.n_starts,
                rng=fitting_rng,
            )
            probabilities = fit_consensus(batches, count, fitting_rng).predict(embedding)
        labels = majority_vote(probabilities.argmax(axis=0), coordinates, settings.vote)
        domains = without_empty(labels, probabilities)
        if domains.count < count and not settings.vote:
            domains = refine(domains, count, embedding.fine + embedding.local)
    if domains.count < count:
        cause = "The vote removed the rest" if settings.vote else "The other spots are identical"
        progress.note(f"{domains.count} of the {count} domains are left. {cause}.")
    return domains, scores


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
        sample.embedding, sample.graph, sizes=sizes, counts=counts, n_starts=2, rng=rng
    )
    return dict(zip(counts, count_merits(batches, counts, sample.size), strict=True))


def in_tissue_order(domains: Domains, coordinates: Floats, graph: Graph) -> Domains:
    return domains.regroup(np.argsort(tissue_order(domains.members, coordinates, graph)))
