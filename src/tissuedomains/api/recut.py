"""Going coarser or finer from a stored result, without fitting again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from tissuedomains.api.results import carry_model, load, update
from tissuedomains.clustering import hierarchy
from tissuedomains.clustering.hierarchy import Domains, joined_domains, without_empty
from tissuedomains.clustering.ordering import in_tissue_order
from tissuedomains.cohort.sections import Sections, as_list, like
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.settings import domain_count
from tissuedomains.methods.labelling import Labelling
from tissuedomains.readers.samples import copied
from tissuedomains.spatial.graph import Graph, joint_graph


@dataclass(frozen=True)
class Stored:
    """The results of one fit, one after another."""

    results: Sequence[Labelling]

    def __post_init__(self) -> None:
        kinds = {
            (tuple(one.names or ()), one.embedding.shape[1], one.record.get("fit"))
            for one in self.results
        }
        if len(kinds) > 1:
            raise InputError("These sections were not fitted together. Take them one at a time.")

    @cached_property
    def all_domains(self) -> Domains:
        return joined_domains([one.domains for one in self.results])

    @cached_property
    def domains(self) -> Domains:
        """Those that have spots here."""
        return without_empty(self.all_domains.labels, self.all_domains.probabilities)

    @property
    def names(self) -> list[str]:
        return np.array(self.results[0].names)[np.unique(self.all_domains.labels)].tolist()

    @cached_property
    def embedding(self) -> Floats:
        return np.vstack([one.embedding for one in self.results])

    @cached_property
    def graph(self) -> Graph:
        return joint_graph([one.tissue.graph for one in self.results])

    def cuts(self, counts: range) -> dict[int, Callable[[], Domains]]:
        """The domains at each of these counts that can be reached, made when asked for."""
        own, places = self.domains, np.vstack([one.tissue.places for one in self.results])
        merges = hierarchy.coarsenings(own, self.embedding, self.graph)
        groups = list(islice(merges, own.count - counts[0])) if counts[0] < own.count else []
        steps = hierarchy.refinements(own, self.embedding)
        splits = [split for split, _ in islice(steps, max(counts[-1] - own.count, 0))]

        def cut(count: int) -> Domains:
            domains = own.regroup(groups[own.count - count - 1]) if count < own.count else own
            for split in splits[: max(count - own.count, 0)]:
                domains = split.apply(domains, self.embedding)
            return in_tissue_order(domains, places, self.graph, self.embedding)

        return {count: partial(cut, count) for count in counts if count <= own.count + len(splits)}

    def parts(self, domains: Domains) -> list[Domains]:
        return domains.parts(len(one.embedding) for one in self.results)


def recut(
    adata: Sections,
    n_domains: int | None = None,
    *,
    split: str | int | None = None,
    key: str = "domain",
    key_added: str | None = None,
    copy: bool = False,
) -> Any:
    """Merge or divide the domains that `find_domains` stored under `key`.

    Give `n_domains`, or the one domain to `split` in two. The new domains nest with the old:
    no border moves. A split keeps the other domains' names and adds the next free number.
    Give all the sections of a cohort together, so that they keep sharing their domains.

    Writes the same fields as `find_domains`, under `key_added`, which is `key` by default.
    """
    count = domain_count(n_domains)
    if (count is None) == (split is None):
        raise InputError("Give either a number of domains or one domain to split.")
    stored, names = Stored([load(one, ResultKeys(key)) for one in as_list(adata)]), None
    with own_threads():
        if count is None:
            domains, names = _split(stored, str(split))
        elif cut := stored.cuts(range(count, count + 1)).get(count):
            domains = cut()
        else:
            raise InputError(f"These spots cannot be divided into {count} domains. Ask for fewer.")
        targets = [copied(one) if copy else one for one in as_list(adata)]
        for target, result, own in zip(targets, stored.results, stored.parts(domains), strict=True):
            update(target, ResultKeys(key_added or key), result, own, names)
    carry_model(targets, ResultKeys(key_added or key), None)
    return like(adata, targets) if copy else None


def _split(stored: Stored, name: str) -> tuple[Domains, list[str]]:
    names = stored.names
    if name not in names:
        raise InputError(f"There is no domain {name!r}. Choose among {examples(names, 30)}.")
    split = hierarchy.fit_split(stored.domains, names.index(name), stored.embedding)
    if not split.gain:
        raise InputError(f"The spots of domain {name!r} cannot be divided. Choose another.")
    taken = stored.results[0].names or ()
    free = next(str(n) for n in range(len(taken) + 1, 2 * len(taken) + 2) if str(n) not in taken)
    return split.apply(stored.domains, stored.embedding), [*names, free]
