"""Going coarser or finer from a stored result, without fitting again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from tissuedomains.api.guidance import follow_edit, inherited_names
from tissuedomains.api.results import carried_model, carry_model, load, update
from tissuedomains.clustering import hierarchy
from tissuedomains.clustering.branching import Branching
from tissuedomains.clustering.hierarchy import Domains, joined_domains, without_empty
from tissuedomains.clustering.ordering import Layout
from tissuedomains.cohort.sections import Sections, as_list, like
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.settings import domain_count
from tissuedomains.methods.labelling import Labelling
from tissuedomains.methods.model import Model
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

    @cached_property
    def model(self) -> Model | None:
        return carried_model(self.results[0].record)

    @cached_property
    def branching(self) -> Branching | None:
        """The fit's own tree, if the results carry the model that gave them their domains."""
        model, votes = self.model, self.results[0].extras.get("votes")
        if model is None or model.guide or votes is None or model.names != self.results[0].names:
            return None
        votes = np.vstack([one.extras["votes"] for one in self.results])
        return Branching.of(model.classifier, votes, self.all_domains.labels)

    def nested(self, counts: range) -> tuple[Domains, dict[int, Ints]]:
        """The finest domains that can be reached, and each one's code at each of these counts.

        Domains that are no cut of a fit's tree are merged and split on their embedding.
        """
        if self.branching and (found := self.branching.nested(counts)):
            return found
        finest = own = self.domains
        merges = [np.arange(own.count), *hierarchy.coarsenings(own, self.embedding)]
        groups = {own.count - fewer: merged for fewer, merged in enumerate(merges)}
        steps = hierarchy.refinements(own, self.embedding)
        for split, finest in islice(steps, max(counts[-1] - own.count, 0)):
            groups = {count: np.r_[one, one[split.code]] for count, one in groups.items()}
            groups[finest.count] = np.arange(finest.count)
        places = np.vstack([one.tissue.places for one in self.results])
        layout = Layout.of(finest.members, places, self.graph, self.embedding)
        wanted = {count: one for count, one in groups.items() if count in counts}
        return finest, {count: layout.regroup(one).ranks()[one] for count, one in wanted.items()}

    def model_at(self, count: int) -> Model | None:
        """The model that gives the domains of that cut, if there is one."""
        if not (self.model and (tree := self.branching)):
            return None
        if (cut := tree.cuts(count).get(count)) is None or cut.max() >= count:
            return None
        names = [str(number + 1) for number in range(count)]
        return replace(self.model, classifier=tree.classifier(cut), names=names)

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
    no border moves. They are those that asking for `n_domains` would have given. A split
    keeps the other domains' names and adds the next free number.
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
        else:
            domains, names = _cut(stored, count)
        targets, new = [copied(one) if copy else one for one in as_list(adata)], key_added or key
        for target, result, own in zip(targets, stored.results, stored.parts(domains), strict=True):
            before = target.obs.copy(deep=False)
            update(target, ResultKeys(new), result, own, names)
            follow_edit(before, ResultKeys(key), target, ResultKeys(new))
        carry_model(targets, ResultKeys(new), stored.model_at(count) if count else None)
    return like(adata, targets) if copy else None


def _cut(stored: Stored, count: int) -> tuple[Domains, list[str] | None]:
    finest, groups = stored.nested(range(count, count + 1))
    if count not in groups:
        raise InputError(f"These spots cannot be divided into {count} domains. Ask for fewer.")
    domains = finest.regroup(groups[count])
    if "guided" not in stored.results[0].record:
        return domains, None
    return domains, inherited_names(stored.domains.labels, stored.names, domains.labels)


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
