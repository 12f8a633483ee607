"""Which spots and genes stay out of a fit, and why."""

from dataclasses import replace
from fnmatch import translate
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core.arrays import Bools, Floats, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.images.opening import ImageSource
from tissuedomains.modalities.modality import Measurement, measurement_of
from tissuedomains.readers import spots
from tissuedomains.readers.barcodes import match_barcodes
from tissuedomains.readers.features import matchable
from tissuedomains.readers.labels import read_list
from tissuedomains.readers.outlines import is_geojson, labels_from_outlines
from tissuedomains.readers.tables import TABLE_SUFFIXES, suffix


class Exclusions:
    """Each spot keeps the first reason that applies to it."""

    def __init__(self, n_spots: int, progress: Progress) -> None:
        self.reasons = pd.Categorical.from_codes(
            np.full(n_spots, -1, np.int8), pd.Index([], dtype=object)
        )
        self._progress = progress

    @property
    def usable(self) -> Bools:
        return self.reasons.isna()

    def add(self, spots_out: Bools, reason: str) -> None:
        if (new := spots_out & self.usable).any():
            self.reasons = with_reason(self.reasons, np.flatnonzero(new), reason)
            self._progress.note(f"{new.sum():,} spots were left out: {reason}.")


def with_reason(reasons: pd.Categorical, rows: Ints, reason: str) -> pd.Categorical:
    if len(rows):
        reasons = reasons.add_categories([reason])
        reasons[rows] = reason
    return reasons


def scan_frame(
    path: Path | None, image: ImageSource | None, adata: AnnData, settings: Settings
) -> Floats | None:
    """From the spots to the scan, on which a file's outlines may have been drawn."""
    if path is None or image is None or not is_geojson(path):
        return None
    from tissuedomains.modalities.scales import expected_matrix

    return expected_matrix(image, adata, spots.coordinates(adata), settings)


def screen_spots(
    adata: AnnData,
    image: ImageSource | None,
    coordinates: Floats,
    counts: Measurement | None,
    settings: Settings,
    progress: Progress,
) -> Exclusions:
    exclusions = Exclusions(adata.n_obs, progress)
    exclusions.add(~spots.in_tissue(adata), "not in the tissue")
    exclusions.add(~np.isfinite(coordinates.sum(axis=1)), "no coordinates")
    if settings.exclude_spots:
        path = Path(settings.exclude_spots).expanduser()
        if is_geojson(path):
            exclusions.add(
                labels_from_outlines(path, coordinates, scan_frame(path, image, adata, settings))
                .notna()
                .to_numpy(),
                "inside an excluded outline",
            )
        else:
            exclusions.add(
                match_barcodes(adata.obs_names, read_list(path).unique(), path) >= 0,
                "on the excluded list",
            )
    if settings.min_counts or settings.max_mito is not None:
        if counts is None:
            raise InputError("--min-counts and --max-mito need counts, and the input has none.")
        exclusions.add(
            depths(counts) < settings.min_counts, f"fewer than {settings.min_counts} counts"
        )
        if settings.max_mito is not None:
            if (share := mitochondrial_share(counts)) is None:
                raise InputError(
                    "--max-mito needs genes named MT-…, and the input has none. Add gene symbols."
                )
            exclusions.add(
                share > settings.max_mito, f"over {settings.max_mito:.0%} mitochondrial counts"
            )
    return exclusions


def depths(counts: Measurement, features: Bools | None = None) -> Floats:
    totals = np.zeros(len(counts.present))
    totals[counts.present] = (
        counts.values.sum(axis=1) if features is None else counts.values @ features
    )
    return totals


def mitochondrial_share(counts: Measurement) -> Floats | None:
    genes = matchable(counts.names).str.startswith("MT-")
    return depths(counts, genes) / np.maximum(depths(counts), 1e-30) if genes.any() else None


def without_genes(
    measurements: dict[str, Measurement], requests: tuple[str, ...], progress: Progress
) -> dict[str, Measurement]:
    """Drop features by name, by a pattern such as `RP[LS]*`, or by a file that lists them."""
    dropped = {name: np.zeros(len(one.names), bool) for name, one in measurements.items()}
    for request in requests:
        is_file = suffix(Path(request)) in TABLE_SUFFIXES
        wanted = matchable(read_list(Path(request).expanduser()) if is_file else [request])
        n_found = 0
        for name, one in measurements.items():
            matches = matchable(one.names).isin(wanted)
            for names in () if is_file else (one.names.str.upper(), matchable(one.names)):
                matches |= names.astype(object).str.match(translate(request.upper()))
            dropped[name] |= matches
            n_found += matches.sum()
        if not n_found:
            known = next(iter(measurements.values())).names
            raise InputError(
                f"No gene matches {request!r}. They have names such as {examples(known)}."
            )
    kept = dict(measurements)
    for name, one in measurements.items():
        if dropped[name].all():
            raise InputError(f"--exclude-genes leaves nothing of {name}. Narrow it.")
        if dropped[name].any():
            progress.note(f"{dropped[name].sum():,} features of {name} were left out of the fit.")
            columns = np.flatnonzero(~dropped[name])
            left, present = (
                measurement_of(one.assay, one.values[:, columns], one.names[columns]),
                one.present.copy(),
            )
            present[one.present] = left.present
            kept[name] = replace(left, present=present)
    return kept
