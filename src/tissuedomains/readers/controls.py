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
    r"|negprobe|negative[-_. ]?(?:probe|control)|(?:ms|rb|rt)[-_. ]?igg(?:\d[abc]?)?$"
)


def is_control(features: pd.DataFrame) -> Bools:
    found = np.array(features.index.astype(str).str.match(NAMES), bool)
    if (types := find_column(features, TYPE_COLUMNS)) is not None:
        found |= np.array(types.astype(str).str.contains(TYPES), bool)
    return found
