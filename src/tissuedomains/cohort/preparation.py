"""Loading one section, and settling which of its spots and features are used."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.cohort.exclusion import Exclusions, screen_spots, without_genes
from tissuedomains.cohort.sections import Specimen
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.memory import BYTES_PER_SPOT, BYTES_PER_STORED_VALUE, check_memory
from tissuedomains.core.progress import Progress
from tissuedomains.modalities.added import added_measurement
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.modalities.modality import Measurement
from tissuedomains.readers import spots

FEWEST_SPOTS = 3


@dataclass(frozen=True)
class Prepared:
    adata: AnnData
    tissue: Tissue
    left_out: pd.Categorical
    measurements: Mapping[str, Measurement]
    added_protein: Measurement | None


@dataclass
class Preparer:
    """Prepares a section for each look at it. A lone section is kept, and so read only once."""

    keeps: bool
    _kept: Prepared | None = None

    def first(self, specimen: Specimen, progress: Progress) -> Prepared:
        section = prepare(specimen, progress)
        self._kept = section if self.keeps else None
        return section

    def again(self, specimen: Specimen) -> Prepared:
        """Without repeating the notes."""
        return self._kept or prepare(specimen, Progress())


def prepare(specimen: Specimen, progress: Progress) -> Prepared:
    with progress.stage("reading"):
        adata, settings = specimen.load(), specimen.settings
        spots.check_barcodes(adata)
        coordinates = spots.coordinates(adata).astype(float)
        measured = _measurements(adata, specimen, progress)
        n_values = sum(one.values.nnz for one in measured.values())
        check_memory(
            f"A section of {adata.n_obs:,} spots",
            BYTES_PER_SPOT * adata.n_obs + BYTES_PER_STORED_VALUE * n_values,
        )
        fitted = without_genes(measured, settings.exclude_genes, progress)
        first = next(iter(measured.values()))
        exclusions = screen_spots(adata, coordinates, first, settings, progress)
        tissue = _tissue(coordinates, fitted, exclusions, settings.n_neighbours)
    for name, one in fitted.items():
        _check_present(name, one.present[tissue.rows].sum(), len(tissue.rows), progress)
    added = (measured[name.lower()] for name in specimen.modalities)
    protein = next((one for one in added if one.assay == "protein"), None)
    return Prepared(adata, tissue, exclusions.reasons, fitted, protein)


def _measurements(adata: AnnData, specimen: Specimen, progress: Progress) -> dict[str, Measurement]:
    measurements = measurements_in(adata, specimen.settings.assay, progress)
    for given, source in specimen.modalities.items():
        if (name := given.lower()) in measurements:
            raise InputError(f"There is already a modality called {name!r}. Choose another name.")
        measurements[name] = added_measurement(name, source, adata, progress)
    if not measurements:
        raise InputError(
            "The input has no counts: its matrix is missing, empty or all zero. Give a section "
            "with raw counts in X or layers['counts']."
        )
    return measurements


def _tissue(
    coordinates: Floats,
    measurements: Mapping[str, Measurement],
    exclusions: Exclusions,
    n_neighbours: int,
) -> Tissue:
    # An embedding has a value for every spot, even for one that caught no molecule.
    measured = [one for one in measurements.values() if one.assay != "precomputed"]
    exclusions.add(
        ~np.any([one.present for one in measured or measurements.values()], axis=0), "no counts"
    )
    if (n_usable := exclusions.usable.sum()) < FEWEST_SPOTS:
        raise InputError(f"Only {n_usable} spots can be used, too few for any domains.")
    tissue = Tissue.of(coordinates, exclusions.usable, n_neighbours)
    if (tissue.coordinates == tissue.coordinates[0]).all():
        raise InputError("Every spot has the same coordinates. Check obsm['spatial'].")
    return tissue


def _check_present(name: str, n_present: int, n_spots: int, progress: Progress) -> None:
    if n_present < FEWEST_SPOTS:
        raise InputError(
            f"The {name} modality has values for only {n_present} usable spots. Check its barcodes."
        )
    if n_present < n_spots:
        progress.note(
            f"{n_spots - n_present:,} spots lack {name}, which was estimated from the rest."
        )
