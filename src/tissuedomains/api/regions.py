"""Finding regions of like morphology, and comparing networks and clustering methods."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from tissuedomains.analysis.agreement import score
from tissuedomains.api.calls import Call
from tissuedomains.clustering.classical import calinski_harabasz
from tissuedomains.cohort.cohort import Cohort, working_on
from tissuedomains.cohort.description import check_image, describe
from tissuedomains.cohort.design import note_absent_domains
from tissuedomains.cohort.scoring import Scored
from tissuedomains.cohort.sections import Sections, like
from tissuedomains.core import keys
from tissuedomains.core.arrays import Ints
from tissuedomains.core.cache import digest
from tissuedomains.core.errors import InputError
from tissuedomains.core.options import RegionOptions
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import FIELDS, check_extras, recorded, resolve
from tissuedomains.embedding.registry import COLOUR
from tissuedomains.methods import morphology
from tissuedomains.methods.labelling import Labelling


def find_regions(
    adata: Sections,
    n_regions: int | str = "auto",
    *,
    image: Any = None,
    preset: Literal["default", "paper"] | str = "default",
    table_key: str | None = None,
    key_added: str = "region",
    copy: bool = False,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Unpack[RegionOptions],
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
    **options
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
    key, resolver = keys.ResultKeys(key_added), partial(resolve, "morphology", preset, n_regions)
    call = Call.of(adata, image, None, table_key, options, resolver, progress)
    with working_on(call.sections, scheduler, call.progress, needs_counts=False) as cohort:
        described, batches = _described(cohort)
        names, found = cohort.names, dict[str, Labelling]()
        for group in [names] if cohort.settings.pooling == "joint" else [[one] for one in names]:
            own = np.array([batches[name] for name in group])
            found |= _regions(cohort, {name: described[name] for name in group}, own)
        targets = call.deliver(cohort, found, key, copy=copy)
    return like(adata, targets) if copy else None


def _described(cohort: Cohort) -> tuple[dict[str, Scored], dict[str, int]]:
    """Each section's features and batch. Every image is checked before any network runs."""
    check_extras("morphology", cohort.settings)
    cohort.check(check_image)
    batches = dict(zip(cohort.names, cohort.batches(), strict=True))
    return cohort.map(describe, "network features"), batches


def _regions(cohort: Cohort, sections: dict[str, Scored], batches: Ints) -> dict[str, Labelling]:
    """Regions that these sections share."""
    settings, progress, found = cohort.settings, cohort.progress, {}
    with progress.stage("reduction"):
        reduction = morphology.reduce(list(sections.values()), batches, settings)
    with progress.stage("clustering"):
        regions, scores = morphology.choose(reduction, settings)
    if len(sections) > 1:
        note_absent_domains(cohort.names, cohort.facts, regions, settings, progress)
    shared = {
        "n_sections": len(sections),
        "n_batches": len(set(batches)),
        "fit": digest(reduction.embeddings[0].fine)[:16],
        "count_scores": scores if settings.n_domains is None else None,
    }
    for number, section in enumerate(one for one in cohort.sections if one.name in sections):
        one, embedding = sections[section.name], reduction.embeddings[number]
        extras = {
            "components": embedding.local.astype(np.float16),
            "rgb": reduction.colours[number],
            "features": np.hstack([one.modalities[name].features for name in settings.model]),
            "colour": one.modalities[COLOUR].features,
        }
        record = shared | one.record | {"settings": recorded("morphology", section.settings)}
        found[section.name] = Labelling(
            regions[number], embedding.fine, one.tissue, record, None, extras, one.left_out
        )
    return found


def compare_regions(
    adata: Sections,
    n_regions: int | str = "auto",
    *,
    image: Any = None,
    preset: Literal["default", "paper"] | str = "default",
    annotation: pd.Series | None = None,
    progress: Progress | None = None,
    **options: Unpack[RegionOptions],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cluster each network in `model`, and the colour baseline, with each method.

    Takes the arguments of `find_regions` for one section, and changes nothing in `adata`.

    Returns
    -------
    A row for each pair, and a column of labels for each. `coherence` is the share of neighbours
    in the same region, and `ari_to_first` the agreement with the first row. With an annotation,
    `ari` and `nmi` score against it.
    """
    resolver = partial(resolve, "morphology", preset, n_regions)
    call = Call.of(adata, image, None, None, options, resolver, progress)
    if len(call.sections) > 1:
        raise InputError("This AnnData holds several sections. Compare on one at a time.")
    section = replace(call.sections[0])
    with working_on([section], None, call.progress, needs_counts=False) as cohort:
        (described,) = _described(cohort)[0].values()
        reference = section.reference if annotation is None else annotation
        tissue, settings, rows = described.tissue, section.settings, []
        edges, labels = tissue.graph.adjacency.tocoo(), pd.DataFrame(index=section.adata.obs_names)
        methods = dict.fromkeys([settings.region_clustering, *FIELDS["region_clustering"].choices])
        for model in described.modalities:
            reduction = morphology.reduce(
                [described], np.zeros(1, int), replace(settings, model=(model,))
            )
            for method in methods:
                with call.progress.stage("clustering"):
                    (regions,), _ = morphology.choose(
                        reduction, replace(settings, region_clustering=method)
                    )
                found, codes = regions.labels, np.full(len(labels), -1)
                codes[tissue.rows] = found
                names = [str(number + 1) for number in range(regions.count)]
                labels[name := f"{model}, {method}"] = pd.Categorical.from_codes(codes, names)
                row = {"model": model, "clustering": method, "n_regions": len(names)}
                row["calinski_harabasz"] = calinski_harabasz(reduction.embeddings[0].fine, found)
                row["coherence"] = (found[edges.row] == found[edges.col]).mean()
                row["ari_to_first"] = score(labels[name], labels.iloc[:, 0])["ari"]
                if reference is not None:
                    row |= score(labels[name], reference.reindex(labels.index))
                rows.append(row)
    return pd.DataFrame(rows), labels
