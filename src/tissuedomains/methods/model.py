"""A fitted model: plain arrays that label any section, those that it was fitted on too."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tissuedomains.clustering.batches import Atlas
from tissuedomains.clustering.guide import Guide
from tissuedomains.clustering.partition import Classifier
from tissuedomains.clustering.states import States
from tissuedomains.cohort.scoring import Scored
from tissuedomains.core.arrays import Ints
from tissuedomains.core.settings import Settings, recorded
from tissuedomains.embedding.fusion import Embedding
from tissuedomains.methods.labelling import Labelling
from tissuedomains.methods.strands import Strand
from tissuedomains.spatial.units import Resolution


@dataclass(frozen=True)
class Model:
    """The names of its fields, and of theirs, name the arrays in its file."""

    record: dict[str, Any]
    """Its settings, and what was decided from the data."""
    resolution: Resolution
    strands: dict[str, Strand]
    atlas: Atlas
    states: States | None
    classifier: Classifier
    names: list[str]
    guide: Guide | None = None
    """What marks or marker genes made of the domains."""

    def label(self, section: Scored, embedding: Embedding, settings: Settings) -> Labelling:
        """`embedding` is the section's, aligned to the atlas."""
        if self.states and embedding.mix is None:
            embedding = self.states.described(embedding, section.tissue.graph)
        domains, votes = self.classifier.predict(embedding, section.tissue.coordinates)
        if self.guide:
            domains = self.guide.predict(embedding.local, embedding.fine, section.tissue.graph)
        extras = {"components": embedding.local, "votes": votes}
        return Labelling(
            domains,
            embedding.fine,
            section.tissue,
            self.record | section.record | {"settings": recorded("run", settings)},
            self.names,
            {n: one.astype(np.float16, copy=False) for n, one in extras.items() if one is not None},
            section.left_out,
            section.protein,
        )

    def regrouped(self, groups: Ints, names: list[str]) -> Self:
        """Domain i becomes `names[groups[i]]`."""
        if self.guide:
            guide = replace(self.guide, groups=groups[self.guide.groups])
            return replace(self, guide=guide, names=names)
        classifier = replace(self.classifier, groups=groups[self.classifier.groups])
        return replace(self, classifier=classifier, names=names)
