"""Settling which of a loaded section's spots and features are used."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.cohort.exclusion import screen_spots, without_genes
from tissuedomains.cohort.section import Section, Unusable
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.errors import InputError
from tissuedomains.core.memory import BYTES_PER_SPOT, BYTES_PER_STORED_VALUE, check_memory
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.modalities.added import added_measurement
from tissuedomains.modalities.assays import measurements_in
from tissuedomains.modalities.modality import Measurement
from tissuedomains.readers import samples, spots

FEWEST_SPOTS = 3
OWN_EMBEDDING = "embedding"


@dataclass(frozen=True)
class Prepared:
    """A section while it is in memory."""

    section: Section
    adata: AnnData
    tissue: Tissue
    left_out: pd.Categorical
    measurements: Mapping[str, Measurement]
    added_protein: Measurement | None
    is_alone: bool

    @property
    def settings(self) -> Settings:
        return self.section.settings


def prepare(
    section: Section, adata: AnnData, progress: Progress, needs_counts: bool, is_alone: bool
) -> Prepared:
    settings, coordinates = section.settings, spots.coordinates(adata).astype(float)
    if not settings.sample_key:
        samples.note_union(adata.obs, progress)
    screens = settings.min_counts or settings.max_mito is not None
    is_counted = screens or (needs_counts and not settings.use_rep)
    counts = measurements_in(adata, settings.assay, progress) if is_counted else {}
    measured = _measurements(section, adata, counts, progress) if needs_counts else {}
    n_values = sum(one.values.nnz for one in measured.values())
    check_memory(
        f"A section of {adata.n_obs:,} spots",
        BYTES_PER_SPOT * adata.n_obs + BYTES_PER_STORED_VALUE * n_values,
    )
    fitted = without_genes(measured, settings.exclude_genes, progress)
    first = next(iter((counts or measured).values()), None)
    exclusions = screen_spots(adata, section.image, coordinates, first, settings, progress)
    # An embedding has a value for every spot, even for one that caught no molecule.
    if assayed := [o for o in fitted.values() if o.assay != "precomputed"] or [*fitted.values()]:
        exclusions.add(~np.any([one.present for one in assayed], axis=0), "no counts")
    if (n_usable := exclusions.usable.sum()) < FEWEST_SPOTS:
        raise Unusable(f"Only {n_usable} spots can be used, too few for any domains.")
    tissue = Tissue.of(coordinates, exclusions.usable, settings.n_neighbours)
    if (tissue.coordinates == tissue.coordinates[0]).all():
        raise InputError("Every spot has the same coordinates. Check obsm['spatial'].")
    for name, one in fitted.items():
        _check_present(name, int(one.present[tissue.rows].sum()), len(tissue.rows), progress)
    added = (measured[name.lower()] for name in section.modalities)
    protein = next((one for one in added if one.assay == "protein"), None)
    return Prepared(section, adata, tissue, exclusions.reasons, fitted, protein, is_alone)


def _measurements(
    section: Section, adata: AnnData, counts: Mapping[str, Measurement], progress: Progress
) -> dict[str, Measurement]:
    measured = dict(counts)
    if field := section.settings.use_rep:
        measured = {
            OWN_EMBEDDING: added_measurement("precomputed", f"obsm:{field}", adata, progress)
        }
    for given, source in section.modalities.items():
        if (name := given.lower()) in measured:
            raise InputError(f"There is already a modality called {name!r}. Choose another name.")
        measured[name] = added_measurement(name, source, adata, progress)
    if not measured:
        raise Unusable(
            "The input has no counts: its matrix is missing, empty or all zero. Give a section "
            "with raw counts in X or layers['counts']."
        )
    return measured


def _check_present(name: str, n_present: int, n_spots: int, progress: Progress) -> None:
    if n_present < FEWEST_SPOTS:
        raise InputError(
            f"The {name} modality has values for only {n_present} usable spots. Check its barcodes."
        )
    if n_present < n_spots:
        progress.note(
            f"{n_spots - n_present:,} spots lack {name}, which was estimated from the rest."
        )
