"""Going coarser or finer from a stored result, without fitting again."""

import numpy as np
from anndata import AnnData

from tissuedomains.clustering import hierarchy
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.partition import in_tissue_order
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import serial_blas
from tissuedomains.core.settings import domain_count
from tissuedomains.readers import spots
from tissuedomains.spatial.graph import Graph
from tissuedomains.workflows.results import Result, load, stored_graph, update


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
    no border moves. A split keeps the other domains' names and adds the next free number.

    Writes the same fields as `find_domains`, under `key_added`, which is `key` by default.
    """
    count = domain_count(n_domains)
    if (count is None) == (split is None):
        raise InputError("Give either a number of domains or one domain to split.")
    result, names = load(adata, ResultKeys(key)), None
    with serial_blas():
        graph = stored_graph(adata, result)
        if count is None:
            names = list(adata.obs[key].cat.remove_unused_categories().cat.categories.astype(str))
            if str(split) not in names:
                raise InputError(
                    f"There is no domain {split!r}. Choose among {examples(names, 30)}."
                )
            count = len(names) + 1
            domains = hierarchy.split(result.domains, names.index(str(split)), result.embedding)
            names.append(
                next(str(free) for free in range(count, 2 * count + 1) if str(free) not in names)
            )
        else:
            domains = cut(
                result, count, np.asarray(spots.coordinates(adata), float)[result.usable], graph
            )
        if domains.count < count:
            raise InputError(f"These spots cannot be divided into {count} domains. Ask for fewer.")
        target = adata.to_memory(copy=True) if copy else adata
        update(target, ResultKeys(key_added or key), result, domains, graph, names)
    return target if copy else None


def cut(result: Result, count: int, coordinates: Floats, graph: Graph) -> Domains:
    if count < result.domains.count:
        domains = hierarchy.coarsen(result.domains, count, result.embedding, graph)
    else:
        domains = hierarchy.refine(result.domains, count, result.embedding)
    return in_tissue_order(domains, coordinates, graph)
