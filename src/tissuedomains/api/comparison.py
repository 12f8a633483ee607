"""Networks and clustering methods side by side, on one section."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.agreement import score
from tissuedomains.api.description import describe
from tissuedomains.api.regions import group_regions, reduce_features
from tissuedomains.clustering.classical import calinski_harabasz
from tissuedomains.cohort.sections import Specimen, gather
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import FIELDS, choices, resolve
from tissuedomains.embedding.registry import COLOUR
from tissuedomains.images.opening import ImageSource


def compare_regions(
    adata: AnnData,
    n_regions: int | str = "auto",
    *,
    image: ImageSource | None = None,
    preset: str = "default",
    annotation: pd.Series | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Cluster each network in `model`, and the colour baseline, with each method.

    Takes the arguments of `find_regions`, and changes nothing in `adata`.

    Returns
    -------
    A row for each pair, and a column of labels for each. `coherence` is the share of neighbours
    in the same region, and `ari_to_first` the agreement with the first row. With an annotation,
    `ari` and `nmi` score against it.
    """
    _, specimens = gather(
        adata, image, None, partial(resolve, "morphology", preset, n_regions), settings
    )
    if len(specimens) > 1:
        raise InputError("This AnnData holds several sections. Compare on one at a time.")
    with own_threads(specimens[0].settings.threads):
        return compare_on(specimens[0], annotation, progress or Progress())


def compare_on(
    specimen: Specimen, annotation: pd.Series | None, progress: Progress
) -> tuple[pd.DataFrame, pd.DataFrame]:
    settings = specimen.settings
    models = tuple(dict.fromkeys([*settings.model, COLOUR]))
    described = describe(replace(specimen, settings=replace(settings, model=models)), progress)
    tissue, rows = described.spots.tissue, []
    edges, labels = (
        tissue.graph.adjacency.tocoo(),
        pd.DataFrame(index=described.spots.frame.obs_names),
    )
    methods: dict[Any, None] = dict.fromkeys(
        [settings.region_clustering, *choices(FIELDS["region_clustering"].type)]
    )
    for model, features in zip(models, described.networks, strict=True):
        alone = replace(described, networks=[features])
        reduction = reduce_features([alone], np.zeros(1, int), settings, progress)
        for method in methods:
            (regions,) = group_regions(
                reduction, replace(settings, region_clustering=method), progress
            ).domains
            found, codes = regions.labels, np.full(len(labels), -1)
            codes[tissue.rows] = found
            names = [str(number + 1) for number in range(regions.count)]
            column = labels[f"{model}, {method}"] = pd.Series(
                pd.Categorical.from_codes(codes, names), labels.index
            )
            row = {"model": model, "clustering": method, "n_regions": len(names)}
            row["calinski_harabasz"] = calinski_harabasz(reduction.embeddings[0].fine, found)
            row["coherence"] = (found[edges.row] == found[edges.col]).mean()
            row["ari_to_first"] = score(column, labels.iloc[:, 0])["ari"]
            scores = {} if annotation is None else score(column, annotation.reindex(labels.index))
            rows.append(row | scores)
    return pd.DataFrame(rows), labels
