"""The first look at each section: what is wrong with it, and an excerpt to fit on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tissuedomains.cohort.cohort import Cohort
from tissuedomains.cohort.preparation import Prepared
from tissuedomains.cohort.section import Unusable
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core.cache import Cache, digest
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.memory import BYTES_PER_SPOT, check_memory
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings, work_settings
from tissuedomains.images.opening import open_slide
from tissuedomains.modalities import rna
from tissuedomains.modalities.modality import Measurement
from tissuedomains.modalities.reduction import Excerpt
from tissuedomains.readers.bundled import unit_in_microns
from tissuedomains.readers.features import shared_features
from tissuedomains.spatial.sampling import FEWEST_PER_SECTION, even_rows
from tissuedomains.spatial.units import Resolution, resolution

# The excerpts of all sections together hold at most this much.
EXCERPT_SPOTS = 60_000
EXCERPT_VALUES = 24_000_000
FEWEST_IN_A_COHORT = 20
# A panel that leaves the others fewer genes than this, and under half of theirs, would harm them.
NARROW_PANEL = 100


@dataclass(frozen=True)
class Survey:
    n_spots: int
    resolution: Resolution
    excerpts: dict[str, Excerpt]


def survey_all(cohort: Cohort) -> tuple[list[Survey], list[str]]:
    """Of the sections that can be fitted together. Also returns their molecular modalities."""
    surveys = cohort.check(partial(_survey, len(cohort.sections)))
    cohort.set_aside(_narrow_panels(surveys))
    kept = [surveys[name] for name in cohort.names]
    return kept, _check_cohort(cohort.names, kept, cohort.settings)


def resolution_of(prepared: Prepared) -> Resolution:
    """It opens the scan, so that a bad one is found before the work."""
    settings, image, places = prepared.settings, prepared.section.image, prepared.tissue.coordinates
    microns = settings.microns_per_pixel if image is None else None
    if image is not None and settings.use_image:
        with open_slide(image) as slide:
            pixel = settings.microns_per_pixel or slide.microns_per_pixel
        is_moved = settings.fiducials or settings.affine or settings.reference_image
        microns = None if is_moved else pixel and pixel * (settings.image_scale or 1)
    return resolution(places, unit_in_microns(prepared.adata, places, settings) or microns)


def _survey(n_sections: int, prepared: Prepared, progress: Progress) -> Survey:
    found = Survey(len(prepared.tissue.rows), resolution_of(prepared), {})
    if n_sections > 1 and found.n_spots < FEWEST_IN_A_COHORT:
        raise Unusable(
            f"Only {found.n_spots} spots can be used, and a section of a cohort needs "
            f"{FEWEST_IN_A_COHORT}."
        )
    for name, one in prepared.measurements.items():
        with progress.stage(f"{name} features"):
            found.excerpts[name] = _excerpt(one, prepared.tissue, n_sections, prepared.settings)
    return found


def _narrow_panels(surveys: Mapping[str, Survey]) -> dict[str, InputError]:
    """The sections to leave out of the fit, which uses only the features that all share."""
    panels = {name: next(iter(one.excerpts.values())) for name, one in surveys.items()}
    lead = max(panels.values(), key=lambda one: len(one.names))
    names = {name: one.names for name, one in panels.items() if one.assay == lead.assay}
    # The most typical panel starts, so that an odd one cannot turn the majority away.
    overlaps = {name: len(shared_features([lead.names, own])[0]) for name, own in names.items()}
    order = sorted(names, key=lambda name: -overlaps[name])
    if 2 * sum(2 * count >= len(lead.names) for count in overlaps.values()) < len(names):
        order.insert(0, order.pop(len(order) // 2))
    shared, faults = names[order[0]], dict[str, InputError]()
    for name in order[1:]:
        # With none in common, the features are named another way, which is an error.
        if (
            0
            < len(left := shared_features([shared, names[name]])[0])
            < min(len(shared) / 2, NARROW_PANEL)
        ):
            faults[name] = Unusable(
                f"It has only {len(left)} of the {len(shared):,} features that the other "
                "sections share, and their fit would lose the rest. Analyse it on its own."
            )
        elif len(left):
            shared = left
    return faults


def excerpt_size(one: Measurement) -> int:
    affordable = EXCERPT_VALUES * one.values.shape[0] // max(one.values.nnz, 1)
    return int(np.clip(affordable, FEWEST_PER_SECTION, EXCERPT_SPOTS))


def _excerpt(one: Measurement, tissue: Tissue, n_sections: int, settings: Settings) -> Excerpt:
    tissue = tissue.among(one.present[tissue.rows])
    rows = one.value_rows(tissue.rows)
    chosen = even_rows(len(rows), size := excerpt_size(one))
    values, coordinates = one.values[rows[chosen]], tissue.coordinates[chosen]
    merits = np.zeros(len(one.names))
    if one.assay == "rna" and len(one.names) > settings.n_genes:
        parts = (values.data, values.indices, values.indptr, coordinates, one.names.tolist())
        merits = Cache.chosen(n_sections > 1 and settings.cache).fetch(
            lambda: digest("merits", *parts, work_settings(settings)),
            lambda: {"merits": rna.merits(values, one.names, coordinates, settings)},
        )["merits"]
    if n_sections > 1:
        chosen = even_rows(len(chosen), max(size // n_sections, FEWEST_PER_SECTION))
        values, coordinates = values[chosen], coordinates[chosen]
    return Excerpt(one.assay, one.names, values, coordinates, merits)


def check_resolutions(resolutions: Mapping[str, Resolution]) -> None:
    """`resolutions` are by the name that a message should use."""
    for name, own in resolutions.items():
        for other, theirs in resolutions.items():
            if not own.matches(theirs):
                raise InputError(
                    f"{name} has {own}, and {other} has {theirs}. A spot mixes many cells, so "
                    "the same tissue looks different at the two scales. Sum the finer one into "
                    "squares of the coarser one's size with --bin-size, or analyse them apart. "
                    "If they do match, state the scale with --coordinate-unit or --pitch."
                )


def _check_cohort(names: Sequence[str], surveys: Sequence[Survey], settings: Settings) -> list[str]:
    """Refuse what cannot be fitted together. Returns the modalities, the shared ones first."""
    check_resolutions({name: one.resolution for name, one in zip(names, surveys, strict=True)})
    n_spots = sum(one.n_spots for one in surveys)
    if n_spots < (settings.n_domains or 0):
        raise InputError(
            f"Only {n_spots} spots can be used, too few for {settings.n_domains} domains. "
            "Ask for fewer domains."
        )
    check_memory(
        f"A cohort of {n_spots:,} spots",
        BYTES_PER_SPOT * n_spots,
        "Fit on fewer sections and label the rest with `tissuedomains predict`, or choose "
        "larger bins with --bin-size.",
    )
    found = list(dict.fromkeys(name for one in surveys for name in one.excerpts))
    for choice in (settings.weights, settings.components, settings.variance_fraction):
        if unknown := choice.keys() - {*found, "image"}:
            raise InputError(
                f"No modality is called {examples(unknown)}. "
                f"Choose among {examples([*found, 'image'], 20)}."
            )
    used = [name for name in found if settings.weights.get(name) != 0]
    shared = [name for name in used if all(name in one.excerpts for one in surveys)]
    if used and not shared:
        raise InputError(
            f"The sections measure {examples(used)}, and none of these is in all of them. "
            "Analyse them apart."
        )
    return list(dict.fromkeys([*shared, *used]))
