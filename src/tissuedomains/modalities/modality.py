"""What goes into a modality's preprocessing, and what comes out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Bools, Matrix


@dataclass(frozen=True)
class Measurement:
    """One modality as the user gave it."""

    assay: str
    values: Matrix
    """Present spots × features."""
    names: pd.Index
    present: Bools

    def among(self, spots: Bools) -> "Measurement":
        if spots.all():
            return self
        rows = np.flatnonzero(spots[self.present])
        return Measurement(self.assay, self.values[rows], self.names, self.present[spots])

    def table(self, barcodes: pd.Index) -> pd.DataFrame:
        """Dense, with NaN for the spots that lack it."""
        return pd.DataFrame(self.values.toarray(), barcodes[self.present], self.names).reindex(
            barcodes
        )


@dataclass(frozen=True)
class Modality:
    """One modality, normalised and ready to embed."""

    features: Matrix
    """Present spots × features."""
    present: Bools
    n_channels: int = 0
    """Image channels, each with an equal run of the features; 0 for other modalities."""
    is_histology: bool = False
    """Whether it is a general stain such as H&E, and not one chosen to mark something."""
