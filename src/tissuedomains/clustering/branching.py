"""Cutting a fit's tree at other counts, for spots that it has labelled."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from tissuedomains.clustering.consensus import SPOTS_AT_A_TIME, Consensus
from tissuedomains.clustering.hierarchy import Domains, without_empty
from tissuedomains.clustering.partition import Classifier
from tissuedomains.clustering.tree import Tree
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.parallel import spans, thread_map


@dataclass(frozen=True)
class Branching:
    consensus: Consensus
    tree: Tree
    groups: Ints
    """Each leaf's present domain. Every cut nests with these, even if the user merged some."""
    votes: Floats
    labels: Ints

    @classmethod
    def of(cls, classifier: Classifier, votes: Floats, labels: Ints) -> Self | None:
        """None unless the domains are made of a tree's leaves."""
        consensus = classifier.clusters
        if not isinstance(consensus, Consensus) or classifier.vote or classifier.splits:
            return None
        groups = classifier.groups[consensus.branches]
        return cls(consensus, consensus.tree, groups, votes, labels) if consensus.tree else None

    @cached_property
    def leaves(self) -> Ints:
        """Each spot's best leaf within its domain, which the user may have changed."""

        def of_span(span: slice) -> Ints:
            scores = self.consensus.leaves.scores(self.votes[span])
            return np.where(self.groups[:, None] == self.labels[span], scores, -np.inf).argmax(0)

        return np.concatenate(list(thread_map(of_span, spans(len(self.votes), SPOTS_AT_A_TIME))))

    @cached_property
    def _filled(self) -> Ints:
        return np.flatnonzero(np.bincount(self.leaves))

    def cuts(self, most: int) -> dict[int, Ints]:
        """Each leaf's domain in the tissue's order, by how many of the domains these spots fill.

        One section of several may lack some. There are fewer than `most` if the leaves run out.
        """
        cuts: dict[int, Ints] = {}
        for branches in self._levels():
            if (count := len(np.unique(branches[self._filled]))) not in cuts:
                cuts[count] = self.tree.layout.regroup(branches).ranks()[branches]
            if count == most:
                break
        return cuts

    def _levels(self) -> Iterator[Ints]:
        count = self.groups.max() + 1
        *coarser, own = islice(self.tree.levels(), count)
        if len(np.unique(own * count + self.groups)) > count:
            of_domains = islice(self.tree.regroup(self.groups).levels(), count - 1)
            coarser = [branches[self.groups] for branches in of_domains]
        yield from coarser
        yield from self.tree.levels(self.groups)

    def domains(self, cut: Ints) -> Domains:
        probabilities = self.consensus.leaves.domains(self.votes, cut).probabilities
        return without_empty(cut[self.leaves], probabilities)

    def nested(self, counts: range) -> tuple[Domains, dict[int, Ints]] | None:
        """The domains at the largest count, and each one's code at each count."""
        if counts[-1] not in (cuts := self.cuts(counts[-1])):
            return None
        examples = self._filled[np.unique(cuts[counts[-1]][self._filled], return_index=True)[1]]
        groups: dict[int, Ints] = {
            one: np.unique(cuts[one][examples], return_inverse=True)[1] for one in counts
        }
        return self.domains(cuts[counts[-1]]), groups

    def classifier(self, cut: Ints) -> Classifier:
        codes = np.arange(cut.max() + 1)
        return Classifier(replace(self.consensus, branches=cut), 0, codes, [], codes)
