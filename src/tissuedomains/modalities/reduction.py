"""From a modality's raw values to a few scores a spot: fitted on excerpts, applied in blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tissuedomains.core.arrays import Arrays, Floats, Ints, Matrix, Sparse
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.parallel import spans, thread_map
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.embedding.components import Projection
from tissuedomains.modalities import rna
from tissuedomains.modalities.assays import ASSAYS
from tissuedomains.modalities.modality import IMAGE, Measurement, Modality
from tissuedomains.readers.features import match_features, shared_features

# Few enough to stay in the CPU's cache.
VALUES_AT_A_TIME = 500_000
# Beyond this many spots, their scores and most of their embedding are held in half the memory.
HALF_PRECISION_SPOTS = 2_000_000
FEWEST_SHARED = 10
# A smaller panel must hold this share of the squared loadings.
LEAST_COVERAGE = 0.4
PANEL_RIDGE = 0.05


@dataclass(frozen=True)
class Excerpt:
    """Some spots of one section's modality."""

    assay: str
    names: pd.Index
    values: Sparse
    coordinates: Floats
    merits: Floats


@dataclass(frozen=True)
class Normaliser:
    assay: str
    names: list[str]
    fitted: Arrays

    def columns_in(self, names: pd.Index) -> Ints:
        return match_features(self.names, names)

    def transform(self, values: Sparse, columns: Ints, settings: Settings) -> Matrix:
        return ASSAYS[self.assay].transform(_take(values, columns), self.fitted, settings)


@dataclass(frozen=True)
class Reducer:
    normaliser: Normaliser
    projection: Projection

    @property
    def facts(self) -> dict[str, Any]:
        return {"features": len(self.projection.loadings), "assay": self.normaliser.assay}

    def scores(self, measurement: Measurement, rows: Ints, settings: Settings) -> Floats:
        """For these rows of the measurement's values."""
        values, normaliser = measurement.values, self.normaliser
        columns = normaliser.columns_in(measurement.names)
        kind = np.float16 if len(rows) > HALF_PRECISION_SPOTS else np.float32
        scores = np.empty((len(rows), self.projection.loadings.shape[1]), kind)

        def fill(span: slice) -> None:
            features = normaliser.transform(values[rows[span]], columns, settings)
            scores[span] = self.projection.transform(features)

        size = max(VALUES_AT_A_TIME * values.shape[0] // max(values.nnz, 1), 1)
        list(thread_map(fill, spans(len(rows), size)))
        return scores

    def for_panel(self, names: pd.Index, progress: Progress) -> Reducer:
        """The same scores from a section that may lack some genes, by least squares."""
        own, wanted = self.normaliser, pd.Index(self.normaliser.names)
        if (known := own.columns_in(names) >= 0).all():
            return self
        used = known[own.fitted["kept"]] if own.assay == "rna" else np.zeros(0, bool)
        axes, mixing = np.linalg.qr(self.projection.loadings)
        if not used.any() or np.square(axes[used]).sum() < LEAST_COVERAGE * axes.shape[1]:
            raise InputError(
                f"The section lacks {(~known).sum():,} of the model's {len(known):,} {own.assay} "
                f"features, such as {examples(wanted[~known])}. Fit it together with the model's "
                "sections, which uses the features that they share."
            )
        if not used.all():
            progress.note(f"{(~used).sum():,} of the model's {len(used):,} genes are not measured.")
        overlap = axes[used].T @ axes[used] + PANEL_RIDGE * np.eye(axes.shape[1], dtype=np.float32)
        loadings = (1 + PANEL_RIDGE) * axes[used] @ np.linalg.solve(overlap, mixing)
        return Reducer(
            replace(own, names=wanted[known].tolist(), fitted=rna.for_panel(own.fitted, known)),
            Projection(self.projection.mean[used], loadings),
        )


@dataclass(frozen=True)
class ImageReducer:
    channels: list[str]
    patch_weights: list[Floats] | None
    """The patch autoencoder's, if it is used."""

    @property
    def facts(self) -> dict[str, Any]:
        return {}

    def admit(self, modalities: dict[str, Modality]) -> bool:
        """Drop an image that has other channels. Says whether one is left."""
        if IMAGE in modalities and modalities[IMAGE].channels != self.channels:
            del modalities[IMAGE]
        return IMAGE in modalities


def fit_normaliser(
    name: str, excerpts: Sequence[Excerpt], settings: Settings, progress: Progress
) -> tuple[Normaliser, Matrix]:
    """On the features that the sections share. Also returns the excerpts' normalised values."""
    each = [one.names for one in excerpts]
    shared, columns = shared_features(each)
    if len(assays := {one.assay for one in excerpts}) > 1:
        raise InputError(f"{name} is {examples(assays)} in different sections. Give --assay.")
    if len(shared) < min(FEWEST_SHARED, *map(len, each)):
        odd = min(each, key=lambda names: (match_features(names, each[0]) >= 0).sum())
        raise InputError(
            f"The sections share only {len(shared)} {name} features: one has {examples(each[0])}, "
            f"and another {examples(odd)}. Name them the same way, by symbol or by Ensembl ID."
        )
    if len(shared) < (most := max(map(len, each))):
        progress.note(f"The sections share {len(shared):,} of up to {most:,} {name} features.")
    parts = [_take(one.values, own) for one, own in zip(excerpts, columns, strict=True)]
    values = parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
    del parts
    merits = np.sum([one.merits[own] for one, own in zip(excerpts, columns, strict=True)], axis=0)
    assay = ASSAYS[excerpts[0].assay]
    fitted = assay.fit(values, shared, merits, settings)
    return (
        Normaliser(excerpts[0].assay, shared.tolist(), fitted),
        assay.transform(values, fitted, settings),
    )


def _take(values: Sparse, columns: Ints) -> Sparse:
    return values if np.array_equal(columns, np.arange(values.shape[1])) else values[:, columns]
