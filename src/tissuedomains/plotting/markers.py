"""Which markers a figure shows when none is named."""

import pandas as pd

from tissuedomains.api.explain import top_markers

MOST_GENES, MOST_IN_A_HEAT_MAP = 12, 45


def best_markers(markers: pd.DataFrame, each: int, most: int) -> list[str]:
    """Up to `each` of every domain. Where those are too many, every domain gives fewer."""
    best = top_markers(markers, each)
    each = min(each, max(most // max(best["domain"].nunique(), 1), 1))
    return top_markers(best, each)["feature"].unique()[:most].tolist()
