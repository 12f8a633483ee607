"""Names for the kinds of array that the package passes around."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]
type Pixels = NDArray[Any]
type Arrays = Mapping[str, NDArray[Any]]
type Sparse = Any  # scipy.sparse.csr_array
type Matrix = Any  # Floats or Sparse, spots × features
