"""Going coarser or finer from a stored result, without fitting again."""

import numpy as np
from anndata import AnnData

from tissuedomains.clustering import hierarchy
from tissuedomains.clustering.partition import in_tissue_order
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import serial_blas
from tissuedomains.core.settings import domain_count
from tissuedomains.readers import spots
from tissuedomains.spatial.graph import neighbour_graph
from tissuedomains.workflows.results import Result, load, store


def recut(
    adata: AnnData,
    n_domains: int | None = None,
    *,
    split: str | int | None = None,
    key: str = "domain",
    key_added: str | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Merge or divide the domains that `find_domains` stored under `key`.

    Give `n_domains`, or the one domain to `split` in two. The new domains nest with the old:
    no border moves. A split keeps the other domains' numbers and adds the next one.

    Writes the same fields as `find_domains`, under `key_added`, which is `key` by default.
    """
    count = domain_count(n_domains)
    if (count is None) == (split is None):
        raise InputError("Give either a number of domains or one domain to split.")
    result = load(adata, ResultKeys(key))
    domains, points = result.domains, result.embedding
    coordinates = spots.coordinates(adata).astype(float)[result.usable]
    with serial_blas():
        graph = neighbour_graph(coordinates, int(result.record["settings"]["n_neighbours"]))
        if count is None:
            names = adata.obs[key].cat.remove_unused_categories().cat.categories.astype(str)
            if str(split) not in names:
                raise InputError(
                    f"There is no domain {split!r}. Choose among {examples(names, 30)}."
                )
            count = domains.count + 1
            domains = hierarchy.split(domains, int(np.argmax(names == str(split))), points)
        elif count < domains.count:
            domains = in_tissue_order(
                hierarchy.coarsen(domains, count, points, graph), coordinates, graph
            )
        else:
            domains = in_tissue_order(hierarchy.refine(domains, count, points), coordinates, graph)
        if domains.count < count:
            raise InputError(f"These spots cannot be divided into {count} domains. Ask for fewer.")
        stale = ("factor_matrix", "factor_genes")
        record = {name: value for name, value in result.record.items() if name not in stale}
        record["recut_from"] = result.domains.count
        target = adata.to_memory(copy=True) if copy else adata
        store(
            target,
            ResultKeys(key_added or key),
            Result(domains, points, result.usable, record),
            graph,
        )
    return target if copy else None
