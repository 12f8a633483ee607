"""What a saved model keeps of the marks: a linear rule that names the spots of any section."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.clustering.discriminant import Learner, smoothed, softmax
from tissuedomains.clustering.evidence import widened
from tissuedomains.clustering.hierarchy import Domains
from tissuedomains.clustering.likeness import Likeness
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.spatial.graph import Graph


@dataclass(frozen=True)
class Guide:
    slopes: Floats
    """The components and then the widened embedding × classes."""
    offsets: Floats
    scale: float
    groups: Ints
    """The final code of each class."""

    def predict(self, components: Floats, embedding: Floats, graph: Graph) -> Domains:
        by_local, by_wide = np.split(self.slopes, 2)
        odds = components @ by_local + widened(embedding @ by_wide, graph.smoother) + self.offsets
        probabilities = smoothed(softmax(odds), graph.smoother, self.scale)
        return Domains(probabilities.argmax(axis=1), probabilities.T).regroup(self.groups)


def fit_guide(likeness: Likeness, domains: Domains) -> Guide:
    """Learn the guided domains from the spots' values alone, since places do not carry over."""
    evidence = likeness.evidence
    rows = evidence.sample(np.unique(domains.labels, return_index=True)[1])
    members = domains.rows(rows).members.T
    rule = Learner(likeness, rows).fit(members)
    slopes = rule.slopes / evidence.units[:, None]
    offsets = rule.offsets - evidence.means @ slopes + np.log(members.mean(axis=0)) / 2
    return Guide(slopes, offsets, likeness.scale, np.arange(domains.count))
