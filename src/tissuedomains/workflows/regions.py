"""The morphology workflow: pretrained features of H&E, reduced and clustered into regions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.clustering import classical
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.partition import in_tissue_order, partition
from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import serial_blas
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import PER_SECTION_SETTINGS, Settings, recorded, resolve, spread
from tissuedomains.embedding.contrast import fit_contrast_encoder
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.embedding.manifold import DIMENSIONS, two_stage_umap
from tissuedomains.embedding.tiling import colour_baseline, side_by_side
from tissuedomains.images.opening import ImageSource
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.modalities.pretrained import as_scan, pretrained_features
from tissuedomains.modalities.scan import Section, sight
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import coordinate_scale
from tissuedomains.spatial.graph import Graph, neighbour_graph
from tissuedomains.spatial.layout import in_a_row
from tissuedomains.workflows.encoding import stream
from tissuedomains.workflows.exclusion import screen_spots
from tissuedomains.workflows.pictures import preview
from tissuedomains.workflows.results import Result, store, store_exclusions

FEWEST_SPOTS = 20
# Glass varies by less than this share of white.
BLANK = 0.015


@dataclass(frozen=True)
class Described:
    """One section's spots on the image, and their features."""

    left_out: pd.Categorical
    coordinates: Floats
    networks: list[Floats]
    colours: Floats
    image: dict[str, Any]

    @property
    def usable(self) -> Bools:
        return self.left_out.isna()


@dataclass(frozen=True)
class Reduction:
    """Several sections' reduced features, one after another."""

    embedding: Embedding
    rgb: Floats
    coordinates: Floats
    graph: Graph
    sizes: list[int]


@dataclass(frozen=True)
class Regions:
    domains: Domains
    reduced: Floats
    rgb: Floats
    count_scores: dict[int, float]


def find_regions(
    adata: AnnData | Sequence[AnnData],
    n_regions: int | str = "auto",
    *,
    image: ImageSource | Sequence[ImageSource | None] | None = None,
    preset: str = "default",
    key_added: str = "region",
    copy: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Any:
    """Find regions of like morphology, from the image alone.

    Parameters
    ----------
    adata
        A section, or a list of sections. Counts are not needed. For a slide without spots,
        start from `td.tile_slide`.
    n_regions
        How many regions to find, or `"auto"` for the paper's Calinski–Harabasz rule.
    image
        A file or an array, or a list of one for each section. The bundled picture by default.
    copy
        Return copies with the result, and leave `adata` as it is.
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
    sections, images, each = per_section(adata, image, preset, n_regions, settings)
    progress, key = progress or Progress(), keys.ResultKeys(key_added)
    described = [describe(*parts, progress) for parts in zip(sections, images, each, strict=True)]
    targets = [one.to_memory(copy=True) for one in sections] if copy else sections
    indices = list(range(len(sections)))
    groups = [indices] if each[0].pooling == "joint" else [[index] for index in indices]
    with serial_blas():
        found = [
            group_regions(
                reduce_features([described[i] for i in group], each[0], progress), each[0], progress
            )
            for group in groups
        ]
        for index, regions in zip(indices, (one for group in found for one in group), strict=True):
            _store(targets[index], key, described[index], regions, each[index], progress)
    return (targets[0] if isinstance(adata, AnnData) else targets) if copy else None


def per_section(
    adata: AnnData | Sequence[AnnData],
    image: Any,
    preset: str,
    count: int | str,
    settings: dict[str, Any],
) -> tuple[list[AnnData], list[Any], list[Settings]]:
    """Each section, its image and its settings."""
    sections = [adata] if isinstance(adata, AnnData) else list(adata)
    if not sections or not all(isinstance(one, AnnData) for one in sections):
        raise InputError(
            "Expected an AnnData or a list of them. Load one with td.read or td.tile_slide."
        )

    own = {name: spread(name, settings.get(name), len(sections)) for name in PER_SECTION_SETTINGS}
    each = [
        resolve("morphology", preset, count, settings | {name: own[name][index] for name in own})
        for index in range(len(sections))
    ]
    return sections, spread("image", image, len(sections)), each


def describe(
    adata: AnnData, image: ImageSource | None, settings: Settings, progress: Progress
) -> Described:
    spots.check_one_section(adata)
    coordinates = spots.coordinates(adata).astype(float)
    needs_counts = settings.min_counts or settings.max_mito is not None
    found_counts = measurements_in(adata, settings.assay, progress) if needs_counts else {}
    exclusions = screen_spots(
        adata, coordinates, next(iter(found_counts.values()), None), settings, progress
    )
    usable = exclusions.usable
    _check_enough(int(usable.sum()), settings)
    if adata.uns.get(keys.TILED) and not (
        settings.fiducials or settings.affine or settings.reference_image
    ):
        settings = replace(settings, orientation=settings.orientation or "as-is")
    depths = np.zeros(usable.sum(), np.float32)
    if adata.X is not None and adata.n_vars and not adata.isbacked:
        depths = np.log1p(np.abs(np.nan_to_num(np.asarray(adata.X.sum(axis=1)).ravel()[usable])))
    graph = neighbour_graph(coordinates[usable], settings.n_neighbours)
    section = Section(adata, usable, coordinates[usable], graph, depths, depths[:, None])
    with sight(section, image, 2, settings, progress) as found:
        if found is None:
            raise InputError(
                "Morphology needs an image, and the input has none. Give one with --image."
            )
        usable[usable] = found.seen
        exclusions.add(~usable, "outside the image")
        _check_enough(int(usable.sum()), settings)
        scan = as_scan(found)
        with progress.stage("colour baseline"):
            colours = colour_baseline(scan, progress)
            about = found.record() | preview(found.slide)
        if colours[:, 3:].max() < BLANK and np.ptp(colours[:, :3], axis=0).max() < 3 * BLANK:
            raise InputError(
                f"{found.slide.name} shows no tissue under the spots. "
                "Check that it is the right scan."
            )
        with progress.stage("network features"):
            networks = pretrained_features(found, settings, progress)
    return Described(exclusions.reasons, coordinates[usable], networks, colours, about)


def _check_enough(n_spots: int, settings: Settings) -> None:
    if n_spots < (needed := max(FEWEST_SPOTS, settings.n_domains or 0)):
        raise InputError(
            f"Only {n_spots} spots lie on the tissue, and {needed} are needed. Ask for fewer "
            "regions, or space a slide's grid closer with --pitch."
        )


def reduce_features(
    sections: Sequence[Described], settings: Settings, progress: Progress
) -> Reduction:
    coordinates = in_a_row([one.coordinates for one in sections])
    graph = neighbour_graph(coordinates, settings.n_neighbours)
    # Centring each section takes out the shift that its staining gives every feature.
    networks = [
        np.vstack([part - part.mean(axis=0) for part in parts])
        for parts in zip(*(one.networks for one in sections), strict=True)
    ]
    with progress.stage("reduction"):
        if settings.reduction == "umap":
            points, three = two_stage_umap(networks, settings.seed)
            embedding = Embedding(points, points, points)
        else:
            features, rng = side_by_side(networks), stream(settings.seed, "regions")
            encoder = fit_contrast_encoder(features, graph, settings, keeps_edges=False, rng=rng)
            embedding = encoder.transform(features, graph).leading(DIMENSIONS)
            three = embedding.fine[:, :3]
    low, high = np.percentile(three, [1, 99], axis=0)
    rgb = ((three - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
    return Reduction(embedding, rgb, coordinates, graph, [len(one.coordinates) for one in sections])


def group_regions(reduction: Reduction, settings: Settings, progress: Progress) -> list[Regions]:
    """Regions that the sections share, one result for each."""
    embedding, coordinates, graph = reduction.embedding, reduction.coordinates, reduction.graph
    points, rgb = embedding.fine, reduction.rgb

    def clustered(count: int) -> Domains:
        if settings.region_clustering == "consensus":
            rng = stream(settings.seed, "clustering")
            return partition(
                embedding, coordinates, replace(settings, n_domains=count), rng, progress
            )[0]
        with progress.stage("clustering"):
            return classical.cluster(points, count, settings.region_clustering, settings.seed)

    tried = {
        count: clustered(count)
        for count in ([settings.n_domains] if settings.n_domains else classical.COUNTS)
    }
    scores = {
        count: classical.calinski_harabasz(points, one.labels) for count, one in tried.items()
    }
    domains = in_tissue_order(tried[classical.largest_good_count(scores)], coordinates, graph)
    ends = np.cumsum(reduction.sizes)
    return [
        Regions(
            Domains(domains.labels[rows], domains.probabilities[:, rows]),
            points[rows],
            rgb[rows],
            scores,
        )
        for rows in map(slice, [0, *ends], ends)
    ]


def _store(
    adata: AnnData,
    key: keys.ResultKeys,
    described: Described,
    regions: Regions,
    settings: Settings,
    progress: Progress,
) -> None:
    record = {
        "settings": recorded("morphology", settings) | {"n_neighbours": settings.n_neighbours},
        "image": described.image,
        "microns_per_unit": coordinate_scale(
            adata, described.coordinates, settings, described.image
        ),
        "count_scores": regions.count_scores if settings.n_domains is None else None,
        "notes": list(progress.notes),
    }
    extras = {
        key.rgb: regions.rgb,
        key.features: np.hstack(described.networks),
        key.colour: described.colours,
    }
    graph = neighbour_graph(described.coordinates, settings.n_neighbours)
    store(
        adata,
        key,
        Result(regions.domains, regions.reduced, described.usable, record),
        graph,
        extras=extras,
    )
    store_exclusions(adata, key, described.left_out)
