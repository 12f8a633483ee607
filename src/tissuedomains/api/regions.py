"""The morphology workflow: pretrained features of H&E, reduced and clustered into regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from tissuedomains.api.description import Described, check_section, describe
from tissuedomains.api.encoding import stream
from tissuedomains.api.outcome import Outcome, deliver
from tissuedomains.api.results import Result
from tissuedomains.clustering import classical
from tissuedomains.clustering.batches import align
from tissuedomains.clustering.hierarchy import Domains, joined_domains
from tissuedomains.clustering.ordering import in_tissue_order, overlaid
from tissuedomains.clustering.partition import fit_classifier
from tissuedomains.cohort.design import batch_codes, note_absent_domains
from tissuedomains.cohort.sections import Sections, Specimen, for_each, gather
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core import keys
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.cache import digest
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings, recorded, resolve
from tissuedomains.core.workers import Workers, connect
from tissuedomains.embedding.contrast import fit_contrast_encoder, subspace
from tissuedomains.embedding.fusion import Embedding, stacked
from tissuedomains.embedding.manifold import DIMENSIONS, two_stage_umap
from tissuedomains.embedding.tiling import side_by_side
from tissuedomains.spatial.graph import joint_graph


@dataclass(frozen=True)
class Reduction:
    """Each section's reduced features."""

    embeddings: list[Embedding]
    colours: list[Floats]
    tissues: list[Tissue]


@dataclass(frozen=True)
class Regions:
    domains: list[Domains]
    count_scores: dict[int, float]


def find_regions(
    adata: Sections,
    n_regions: int | str = "auto",
    *,
    image: Any = None,
    preset: str = "default",
    key_added: str = "region",
    copy: bool = False,
    scheduler: Any = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Any:
    """Find regions of like morphology, from the image alone.

    Parameters
    ----------
    adata
        A section, or several as for `find_domains`. Counts are not needed. For a slide without
        spots, start from `td.tile_slide`.
    n_regions
        How many regions to find, or `"auto"` for the paper's Calinski–Harabasz rule.
    image
        A file or an array, or a list of one for each section. The bundled picture by default.
    copy
        Return copies with the result, and leave `adata` as it is.
    scheduler
        A Dask client or a scheduler's address. Its workers then run the networks.
    **settings
        Any option of `tissuedomains morphology`, such as `seed=1`, `microns_per_pixel=0.5`,
        `model=["timm/resnet50.a1_in1k"]` or `cache=False`. A list gives each section its own
        `microns_per_pixel`, `fiducials`, `affine`, `reference_image` or `exclude_spots`.

    Writes
    ------
    obs["region"], obs["region_confidence"], obsm["region_probabilities"]
        As `find_domains` does.
    obsm["X_region"], obsm["region_rgb"]
        The reduced features that were clustered, and three of them scaled to colours.
    obsm["region_features"], obsm["region_colour"]
        The networks' features, and the colour baseline.
    uns["region"]
        The settings, the score of each count, and a small copy of the image with its placement.
    """
    key = keys.ResultKeys(key_added)
    parts, specimens = gather(
        adata, image, None, partial(resolve, "morphology", preset, n_regions), settings
    )
    threads = specimens[0].settings.threads
    with own_threads(threads), connect(scheduler, threads) as workers:
        outcomes = fit_regions(specimens, workers, progress or Progress())
        return deliver(adata, parts, outcomes, key, copy=copy)


def fit_regions(
    specimens: Sequence[Specimen], workers: Workers, progress: Progress
) -> list[Outcome]:
    settings, names = specimens[0].settings, [one.name for one in specimens]
    facts = (
        [{}]
        if len(names) == 1
        else list(for_each(check_section, specimens, "checking sections", workers, progress))
    )
    batches = batch_codes(names, facts, settings, progress)
    described = list(for_each(describe, specimens, "network features", workers, progress))
    numbers, outcomes = list(range(len(names))), []
    for group in [numbers] if settings.pooling == "joint" else [[number] for number in numbers]:
        reduction = reduce_features(
            [described[i] for i in group], batches[group], settings, progress
        )
        regions = group_regions(reduction, settings, progress)
        if len(group) > 1:
            note_absent_domains(names, facts, regions.domains, settings, progress)
        shared = {
            "n_sections": len(group),
            "n_batches": len(set(batches[group])),
            "fit": digest(reduction.embeddings[0].fine)[:16],
            "count_scores": regions.count_scores if settings.n_domains is None else None,
            "notes": list(progress.notes),
        }
        for place, number in enumerate(group):
            one, own = described[number], specimens[number].settings
            used = recorded("morphology", own) | {"n_neighbours": own.n_neighbours}
            record = shared | one.record | {"settings": used}
            result = Result(
                regions.domains[place], reduction.embeddings[place].fine, one.spots.tissue, record
            )
            extras = {
                "rgb": reduction.colours[place],
                "features": np.hstack(one.networks),
                "colour": one.colours,
            }
            outcomes.append(Outcome(one.spots, result, extras))
    return outcomes


def reduce_features(
    sections: Sequence[Described], batches: Ints, settings: Settings, progress: Progress
) -> Reduction:
    tissues = [one.spots.tissue for one in sections]
    sizes = [len(tissue.rows) for tissue in tissues]
    owners, ends = np.repeat(batches, sizes), np.cumsum(sizes)
    networks = [np.vstack(parts) for parts in zip(*(one.networks for one in sections), strict=True)]
    # Centring takes out the shift that staining gives every feature. `align` then puts back
    # what was due to a batch's mix of tissue.
    for features in networks:
        for batch in np.unique(batches):
            features[owners == batch] -= features[owners == batch].mean(axis=0)
    with progress.stage("reduction"):
        if settings.reduction == "umap":
            points, three = two_stage_umap(networks, settings.seed)
            embedding = Embedding(points, points, points)
        else:
            features, graph = side_by_side(networks), joint_graph([one.graph for one in tissues])
            scores = subspace(features, settings, stream(settings.seed, "regions")).transform(
                features
            )
            encoder = fit_contrast_encoder(scores, graph, settings, keeps_edges=False)
            embedding = encoder.transform(scores, graph, DIMENSIONS)
            three = embedding.fine[:, :3]
        embeddings = [embedding.rows(span) for span in map(slice, [0, *ends], ends, strict=False)]
        if settings.reduction != "umap" and np.ptp(batches):
            align(embeddings, batches)
    low, high = np.percentile(three, [1, 99], axis=0)
    colours = ((three - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
    return Reduction(embeddings, np.split(colours, ends[:-1]), tissues)


def group_regions(reduction: Reduction, settings: Settings, progress: Progress) -> Regions:
    """Regions that the sections share."""
    coordinates = [tissue.coordinates for tissue in reduction.tissues]
    sections = list(zip(reduction.embeddings, coordinates, strict=True))
    points = stacked(reduction.embeddings).fine

    def clustered(count: int) -> Domains:
        if settings.region_clustering == "consensus":
            own, rng = replace(settings, n_domains=count), stream(settings.seed, "clustering")
            classifier = fit_classifier(sections, own, rng, progress)[0]
            return joined_domains([classifier.predict(*section) for section in sections])
        with progress.stage("clustering"):
            domains = classical.cluster(points, count, settings.region_clustering, settings.seed)
        graph = joint_graph([tissue.graph for tissue in reduction.tissues])
        return in_tissue_order(domains, overlaid(coordinates), graph, points)

    counts = [settings.n_domains] if settings.n_domains else classical.COUNTS
    tried = {count: clustered(count) for count in counts}
    scores = {
        count: classical.calinski_harabasz(points, one.labels) for count, one in tried.items()
    }
    return Regions(tried[classical.largest_good_count(scores)].parts(map(len, coordinates)), scores)
