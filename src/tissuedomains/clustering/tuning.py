"""The marks' choice of the modalities' weights and of the scale."""

import numpy as np

from tissuedomains.clustering.evidence import Evidence
from tissuedomains.clustering.likeness import Likeness
from tissuedomains.clustering.strokes import Strokes
from tissuedomains.core.arrays import Floats


def tuned(evidence: Evidence, members: Floats, marks: Strokes) -> Likeness:
    scale = float(np.clip(np.log(evidence.section_size / 1500) / 2.5, -1, 0.7))
    return Likeness(evidence, members, evidence.shares, scale)
