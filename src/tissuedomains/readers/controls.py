"""Control probes and unused codewords, which never count as genes."""

import numpy as np
import pandas as pd

from tissuedomains.core import keys
from tissuedomains.core.arrays import Bools
from tissuedomains.readers.tables import find_column

TYPE_COLUMNS = (keys.FEATURE_TYPES, "feature_type")
TYPES = r"(?i)control|codeword|blank|unassigned"
NAMES = (
    r"(?i)blank[-_.]?\d|negprb|negative[-_.]?\d|negcontrol|systemcontrol|falsecode"
    r"|(?:unassigned|deprecated)codeword|intergenic[-_.]region|antisense_"
    r"|negprobe|negative[-_. ]?(?:probe|control)|(?:ms|rb|rt|hmr)[-_. ]?igg(?:\d[abc]?)?$"
)
# A CosMx protein panel also measures antibodies that bind nothing, and the segmentation's stains.
NOT_TARGETS = r"(?i)(?:ms|rb|rt|hmr|mouse|rabbit|rat)[-_. ]?igg|channel[-_. ][a-z]"
LARGEST_PROTEIN_PANEL = 200


def are_no_targets(names: pd.Index) -> Bools:
    found = np.array(names.astype(str).str.match(NOT_TARGETS), bool)
    return found & (found.mean() < 0.5)


def is_control(features: pd.DataFrame) -> Bools:
    found = np.array(features.index.astype(str).str.match(NAMES), bool)
    if (types := find_column(features, TYPE_COLUMNS)) is not None:
        found |= np.array(types.astype(str).str.contains(TYPES), bool)
    return found
