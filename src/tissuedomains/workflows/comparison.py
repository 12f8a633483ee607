"""Networks and clustering methods side by side, on one section."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.agreement import score
from tissuedomains.clustering.classical import calinski_harabasz
from tissuedomains.core.parallel import serial_blas
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import FIELDS, choices
from tissuedomains.embedding.registry import COLOUR
from tissuedomains.images.opening import ImageSource
from tissuedomains.spatial.graph import neighbour_graph
from tissuedomains.workflows.regions import describe, group_regions, per_section, reduce_features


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
    resolved, progress = (
        per_section(adata, image, preset, n_regions, settings)[2][0],
        progress or Progress(),
    )
    models: Sequence[str] = list(dict.fromkeys([*resolved.model, COLOUR]))
    described = describe(adata, image, replace(resolved, model=tuple(models)), progress)
    edges = neighbour_graph(described.coordinates, resolved.n_neighbours).adjacency.tocoo()
    methods: dict[Any, None] = dict.fromkeys(
        [resolved.region_clustering, *choices(FIELDS["region_clustering"].type)]
    )
    rows, labels = [], pd.DataFrame(index=adata.obs_names)
    for model, features in zip(models, described.networks, strict=True):
        with serial_blas():
            reduction = reduce_features(
                [replace(described, networks=[features])], resolved, progress
            )
        for method in methods:
            with serial_blas():
                (regions,) = group_regions(
                    reduction, replace(resolved, region_clustering=method), progress
                )
            found, codes = regions.domains.labels, np.full(adata.n_obs, -1)
            codes[described.usable] = found
            names = [str(number + 1) for number in range(regions.domains.count)]
            column = labels[f"{model}, {method}"] = pd.Series(
                pd.Categorical.from_codes(codes, names), labels.index
            )
            row = {"model": model, "clustering": method, "n_regions": len(names)}
            row["calinski_harabasz"] = calinski_harabasz(regions.reduced, found)
            row["coherence"] = (found[edges.row] == found[edges.col]).mean()
            row["ari_to_first"] = score(column, labels.iloc[:, 0])["ari"]
            rows.append(
                row
                | ({} if annotation is None else score(column, annotation.reindex(labels.index)))
            )
    return pd.DataFrame(rows), labels
