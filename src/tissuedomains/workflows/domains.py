"""Proust's pipeline: modalities, a graph, an embedding of each, fusion and clustering."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from tissuedomains.clustering.partition import in_tissue_order, partition
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import serial_blas
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings, recorded, resolve
from tissuedomains.images.opening import ImageSource
from tissuedomains.modalities.added import Source, added_measurement
from tissuedomains.modalities.assays import FEATURES, measurements_in
from tissuedomains.modalities.modality import Measurement, Modality
from tissuedomains.readers import spots
from tissuedomains.readers.bundled import coordinate_scale
from tissuedomains.spatial.graph import neighbour_graph
from tissuedomains.workflows.encoding import Encoded, Tissue, combine, encode, stream
from tissuedomains.workflows.exclusion import Exclusions, screen_spots, without_genes
from tissuedomains.workflows.results import Result, store, store_exclusions

FEWEST_SPOTS = 3


def find_domains(
    adata: AnnData,
    n_domains: int | str = "auto",
    *,
    preset: str = "default",
    image: ImageSource | None = None,
    modalities: Mapping[str, Source] | None = None,
    key_added: str = "domain",
    copy: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> AnnData | None:
    """Find the spatial domains of one section.

    Parameters
    ----------
    adata
        Counts, with coordinates in `obsm["spatial"]`.
    n_domains
        How many domains to find, or `"auto"`.
    preset
        `"default"`, or `"paper"` for the published method.
    image
        A file or an array. Without one, the picture in `uns["spatial"]` is used if there is one.
    modalities
        More data by name: a file, an AnnData, a table, an array, `"obs:COLUMN"` or `"obsm:KEY"`.
    copy
        Return a copy with the result, and leave `adata` as it is.
    **settings
        Any option of `tissuedomains run`, such as `seed=1`, `use_image=False`,
        `channels=["DAPI"]` or `weights={"image": 2}`.

    Writes
    ------
    obs["domain"]
        `"1"`, `"2"`, … in the tissue's order. Missing for a spot that could not be used.
    obs["domain_confidence"]
        From 0 to 1.
    obs["domain_left_out"], obsm["domain_protein"]
        Only where they apply: why a spot has no domain, and an added protein modality.
    obsm["X_domain"], obsm["domain_probabilities"]
        The joint embedding, and each spot's probability of each domain.
    uns["domain"]
        The settings, what was decided from the data, and each modality's share of each domain.

    `key_added` replaces `domain` in these names.
    """
    resolved = resolve("run", preset, n_domains, settings)
    if not isinstance(adata, AnnData):
        raise InputError(f"Expected an AnnData, not {type(adata).__name__}. Load one with td.read.")
    progress, key = progress or Progress(), ResultKeys(key_added)
    with serial_blas():
        with progress.stage("graph"):
            spots.check_one_section(adata)
            coordinates = spots.coordinates(adata).astype(float)
            measurements = _measurements(adata, modalities or {}, resolved, progress)
            fitted = without_genes(measurements, resolved.exclude_genes, progress)
            exclusions = screen_spots(
                adata, coordinates, next(iter(measurements.values())), resolved, progress
            )
            tissue = _tissue(coordinates, fitted, exclusions, resolved)
        result = _analyse(adata, tissue, fitted, image, resolved, progress)
        target = adata.to_memory(copy=True) if copy else adata
        store(target, key, result, tissue.graph)
        store_exclusions(target, key, exclusions.reasons)
    for name in map(str.lower, modalities or {}):
        if measurements[name].assay == "protein":
            target.obsm[key.protein] = measurements[name].table(target.obs_names)
    return target if copy else None


def _analyse(
    adata: AnnData,
    tissue: Tissue,
    measurements: Mapping[str, Measurement],
    image: ImageSource | None,
    settings: Settings,
    progress: Progress,
) -> Result:
    usable, graph = tissue.usable, tissue.graph
    measurements = {name: one.among(usable) for name, one in measurements.items()}
    encoded = {
        name: encode(
            name, _preprocess(name, one, tissue, settings, progress), tissue, settings, progress
        )
        for name, one in measurements.items()
        if settings.weights.get(name) != 0
    }
    record: dict[str, Any] = {"settings": recorded("run", settings)}
    if settings.use_image and settings.weights.get("image") != 0:
        from tissuedomains.modalities.image import image_modality
        from tissuedomains.modalities.scan import Section

        section = Section(adata, usable, tissue.coordinates, graph, *_guides(measurements, encoded))
        if found := image_modality(
            section, image, settings, stream(settings.seed, "patches"), progress
        ):
            encoded["image"] = encode("image", found[0], tissue, settings, progress)
            record["image"] = found[1]
    elif image is not None:
        progress.note("The image was given but is switched off, so it was not used.")
    if not encoded:
        raise InputError("These weights leave no modality. Raise one of them.")
    embedding, owners, facts = combine(encoded, settings, progress)
    if not np.ptp(embedding.local, axis=0).any():
        raise InputError(
            "Every spot has the same values, so there are no domains. Check the input."
        )
    rng = stream(settings.seed, "clustering")
    domains, scores = partition(embedding, tissue.coordinates, settings, rng, progress)
    for name in measurements.keys() & facts.keys():
        facts[name]["assay"] = measurements[name].assay
    record |= {"modalities": facts, "component_modalities": owners, "notes": list(progress.notes)}
    record["count_scores"] = scores or None
    record["microns_per_unit"] = coordinate_scale(
        adata, tissue.coordinates, settings, record.get("image", {})
    )
    return Result(
        in_tissue_order(domains, tissue.coordinates, graph), embedding.fine, usable, record
    )


def _measurements(
    adata: AnnData, sources: Mapping[str, Source], settings: Settings, progress: Progress
) -> dict[str, Measurement]:
    measurements = measurements_in(adata, settings.assay, progress)
    for given, source in sources.items():
        if (name := given.lower()) in measurements:
            raise InputError(f"There is already a modality called {name!r}. Choose another name.")
        measurements[name] = added_measurement(name, source, adata, progress)
    if not measurements:
        raise InputError(
            "The input has no counts: its matrix is missing, empty or all zero. Give a section "
            "with raw counts in X or layers['counts']."
        )
    known = [*measurements, "image"]
    for choice in (settings.weights, settings.components, settings.variance_fraction):
        if unknown := choice.keys() - known:
            raise InputError(
                f"No modality is called {examples(unknown)}. Choose among {examples(known, 20)}."
            )
    return measurements


def _tissue(
    coordinates: Floats,
    measurements: Mapping[str, Measurement],
    exclusions: Exclusions,
    settings: Settings,
) -> Tissue:
    # An embedding has a value for every spot, even for one that caught no molecule.
    measured = [one for one in measurements.values() if one.assay != "precomputed"]
    exclusions.add(
        ~np.any([one.present for one in measured or measurements.values()], axis=0), "no counts"
    )
    usable = exclusions.usable
    if usable.sum() < max(settings.n_domains or 0, FEWEST_SPOTS):
        remedy = "Ask for fewer domains" if usable.sum() >= FEWEST_SPOTS else "Check the input"
        raise InputError(
            f"Only {usable.sum()} spots can be used, too few for "
            f"{settings.n_domains or 'any'} domains. {remedy}."
        )
    if not np.ptp(coordinates[usable], axis=0).any():
        raise InputError("Every spot has the same coordinates. Check obsm['spatial'].")
    graph = neighbour_graph(coordinates[usable], settings.n_neighbours)
    return Tissue(usable, coordinates[usable], graph, settings.n_neighbours)


def _preprocess(
    name: str, one: Measurement, tissue: Tissue, settings: Settings, progress: Progress
) -> Modality:
    if one.present.sum() < FEWEST_SPOTS:
        raise InputError(
            f"The {name} modality has values for only {one.present.sum()} usable spots. "
            "Check its barcodes."
        )
    if not one.present.all():
        progress.note(
            f"{(~one.present).sum():,} spots lack {name}, which was estimated from the rest."
        )
    with progress.stage(f"{name} features"):
        return Modality(
            FEATURES[one.assay](one, tissue.graph_among(one.present), settings), one.present
        )


def _guides(
    measurements: Mapping[str, Measurement], encoded: Mapping[str, Encoded]
) -> tuple[Floats, Floats]:
    """Each spot's log depth and leading components, to check an image against."""
    first = next(iter(measurements.values()))
    depths = np.zeros(len(first.present), np.float32)
    depths[first.present] = np.log1p(abs(first.values).sum(axis=1))
    complete = [one.block.embedding.fine[:, :8] for one in encoded.values() if one.present.all()]
    return depths, np.column_stack([depths, *complete])
