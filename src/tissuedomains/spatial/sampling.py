"""Samples of spots that do not depend on the order of the rows."""

import numpy as np

from tissuedomains.core.arrays import Floats, Ints


def spread_sample(key: Floats, size: int) -> Ints:
    """At most `size` rows at even ranks of `key`, in rank order."""
    order = np.argsort(key, kind="stable")
    if len(order) <= size:
        return order
    return order[np.linspace(0, len(order) - 1, size).astype(int)]
