"""What goes into a modality's preprocessing, and what comes out."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from tissuedomains.core.arrays import Bools, Floats, Ints, Sparse

IMAGE = "image"


@dataclass(frozen=True)
class Measurement:
    """One modality as the user gave it."""

    assay: str
    values: Sparse
    """Present spots × features."""
    names: pd.Index
    present: Bools

    def value_rows(self, spots: Ints) -> Ints:
        """The rows of `values` for those of these spots that are present."""
        if self.present.all():
            return spots
        return (np.cumsum(self.present) - 1)[spots[self.present[spots]]]

    def table(self, barcodes: pd.Index) -> pd.DataFrame:
        """Dense, with NaN for the spots that lack it."""
        return pd.DataFrame(self.values.toarray(), barcodes[self.present], self.names).reindex(
            barcodes
        )


@dataclass(frozen=True)
class Modality:
    """One modality of a section, as a few numbers a spot."""

    features: Floats
    """Present spots × features."""
    present: Bools
    channels: list[str] = field(default_factory=list)
    """An image's channels."""
    is_histology: bool = False
    """Whether it is a general stain such as H&E, and not one chosen to mark something."""
    patch_weights: list[Floats] | None = None
    """The patch autoencoder that made the features."""


def measurement_of(assay: str, values: Sparse, names: pd.Index) -> Measurement:
    # Zero is a value of an embedding, but a spot without a single count was not measured.
    present = (np.diff(values.indptr) > 0) | (assay == "precomputed")
    parts = (values.data, values.indices, values.indptr[np.append(present, True)])
    return Measurement(assay, sparse.csr_array(parts, (present.sum(), len(names))), names, present)
