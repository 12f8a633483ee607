"""Regions from H&E (Chelebian et al. 2021): reduce the networks' features, and cluster them.

`cohort/description.py` runs the networks, and `api/gene_link.py` links the regions to genes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tissuedomains.clustering import classical
from tissuedomains.clustering.batches import align
from tissuedomains.clustering.hierarchy import Domains, joined_domains
from tissuedomains.clustering.ordering import in_tissue_order, overlaid
from tissuedomains.cohort.scoring import Scored
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import stream
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.fusion import Embedding, stacked
from tissuedomains.embedding.manifold import DIMENSIONS, two_stage_umap
from tissuedomains.embedding.tiling import side_by_side
from tissuedomains.methods import default
from tissuedomains.methods.fitting import fit_classifier
from tissuedomains.methods.steps import Features
from tissuedomains.spatial.graph import joint_graph


@dataclass(frozen=True)
class Reduction:
    """Each section's reduced features, and three of them as colours."""

    embeddings: list[Embedding]
    colours: list[Floats]
    tissues: list[Tissue]


def reduce(sections: Sequence[Scored], batches: Ints, settings: Settings) -> Reduction:
    """To 10 dimensions: by two rounds of UMAP in the paper, or by the default's embedding."""
    tissues = [one.tissue for one in sections]
    sizes = [len(tissue.rows) for tissue in tissues]
    owners, ends = np.repeat(batches, sizes), np.cumsum(sizes)
    networks = [
        np.vstack([o.modalities[name].features for o in sections]) for name in settings.model
    ]
    # Centring takes out the shift that staining gives every feature. `align` then puts back
    # what was due to a batch's mix of tissue.
    for values in networks:
        for batch in np.unique(batches):
            values[owners == batch] -= values[owners == batch].mean(axis=0)
    if settings.reduction == "umap":
        points, three = two_stage_umap(networks, settings.seed)
        embedding = Embedding(points, points, points)
    else:
        values = side_by_side(networks)
        features = Features(values, [(one, 0) for one in tissues], n_channels=1)
        projection = default.project(features, settings, stream(settings.seed, "regions"))
        scores = projection.transform(values)
        scaled = replace(
            settings, smoothing=default.smoothing([one.coordinates for one in tissues])
        )
        encoder = default.encode(scores, features.graph, scaled, is_image=False)
        embedding = encoder.transform(scores, features.graph, DIMENSIONS)
        three = embedding.fine[:, :3]
    embeddings = [embedding.rows(span) for span in map(slice, [0, *ends[:-1]], ends, strict=True)]
    if settings.reduction != "umap" and np.ptp(batches):
        align(embeddings, batches, is_wary=False)
    low, high = np.percentile(three, [1, 99], axis=0)
    colours = ((three - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
    return Reduction(embeddings, np.split(colours, ends[:-1]), tissues)


def cluster(reduction: Reduction, count: int, settings: Settings) -> Domains:
    """The regions of all the sections' spots, one section after another."""
    coordinates = [tissue.coordinates for tissue in reduction.tissues]
    if settings.region_clustering == "consensus":
        steps = default.smoothing(coordinates)
        own, embeddings = (
            replace(settings, n_domains=count, smoothing=steps),
            reduction.embeddings[:],
        )
        classifier = fit_classifier(default, embeddings, reduction.tissues, own)[1]
        sections = zip(embeddings, coordinates, strict=True)
        return joined_domains([classifier.predict(*section)[0] for section in sections])
    points = stacked(reduction.embeddings).fine
    domains = classical.cluster(points, count, settings.region_clustering, settings.seed)
    graph = joint_graph([tissue.graph for tissue in reduction.tissues])
    return in_tissue_order(domains, overlaid(coordinates), graph, points)


def choose(reduction: Reduction, settings: Settings) -> tuple[list[Domains], dict[int, float]]:
    """Each section's regions, and the Calinski–Harabasz score of each count that was tried.

    The paper takes the largest count that reaches 90% of the best score.
    """
    points = stacked(reduction.embeddings).fine
    sizes = [len(tissue.rows) for tissue in reduction.tissues]
    if settings.n_domains:
        return cluster(reduction, settings.n_domains, settings).parts(sizes), {}
    tried = {count: cluster(reduction, count, settings) for count in classical.COUNTS}
    scores = {count: classical.calinski_harabasz(points, o.labels) for count, o in tried.items()}
    return tried[classical.largest_good_count(scores)].parts(sizes), scores
