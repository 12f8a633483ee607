"""Checking that an image fits the spots, and correcting it when the cause is certain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tissuedomains.core.arrays import Bools, Floats, Pixels
from tissuedomains.core.errors import InputError
from tissuedomains.images.evidence import (
    PROBES,
    Witnesses,
    broad_agreement,
    fine_agreement,
    footprint,
    patchiness,
)
from tissuedomains.images.orientation import ORIENTATIONS, Placement
from tissuedomains.images.overview import Overview
from tissuedomains.images.patches import on_image, read_patches
from tissuedomains.images.slide import Slide, array_level, new_slide
from tissuedomains.images.sliding import match_elsewhere
from tissuedomains.images.tissue import Tissue, find_tissue
from tissuedomains.spatial.transforms import apply, magnification

LEAST_SHARE_ON_IMAGE = 0.5
# In standard errors. Wrongly placed real scans reach about 3, and rightly placed ones 5 to 30.
PROOF = 4.5
# The least agreement in detail between a scan and the picture that was made from it.
SAME_PICTURE = 0.45
OVERRIDE = "If it does fit as it is, give --orientation as-is."
# Real Visium sections agree with their own H&E by 13 to 30, and with another's by less than this.
UNRELATED = 3.0
# That shows only in so many spots, whose counts are so deep, and vary with the tissue.
FEWEST_SPOTS, LEAST_DEPTH, LEAST_PATCHINESS = 1500, np.log(200), 0.4


class MisfitError(InputError):
    """An image is not of these spots, as they lie."""


@dataclass(frozen=True)
class Trial:
    """One placement, and the image's mean colours under the spots."""

    placement: Placement
    seen: Bools
    colours: Floats
    agreement: float

    @property
    def strength(self) -> float:
        """The agreement, in standard errors."""
        return float(self.agreement * np.sqrt(min(int(self.seen.sum()), PROBES)))

    @property
    def is_proven(self) -> bool:
        return self.strength > PROOF

    @property
    def is_beyond_doubt(self) -> bool:
        """A symmetric outline can lend a wrong placement some agreement, but not this much."""
        return self.strength > 2 * PROOF


def judge(placement: Placement, seen: Bools, colours: Floats, witnesses: Witnesses) -> Trial:
    everywhere = np.zeros((len(seen), colours.shape[1]), np.float32)
    everywhere[seen] = colours
    known = [witnesses.depths[:, None], witnesses.thumbnail]
    reference = np.hstack([columns for columns in known if columns is not None])
    agreement = fine_agreement(everywhere, reference, seen, witnesses.graph)
    return Trial(placement, seen, everywhere, agreement)


def covers(placement: Placement, coordinates: Floats, size: tuple[int, int]) -> bool:
    return bool(on_image(placement.centres(coordinates, size), size).mean() >= LEAST_SHARE_ON_IMAGE)


def moved(witnesses: Witnesses, matrix: Floats) -> Witnesses:
    zoom = magnification(matrix)
    return replace(
        witnesses,
        coordinates=apply(matrix, witnesses.coordinates),
        diameter=witnesses.diameter * zoom,
        pitch=witnesses.pitch * zoom,
    )


def best_reading(overview: Overview, matrices: Sequence[Floats], witnesses: Witnesses) -> int:
    """Which of several maps to the image's pixels is meant: the first, unless another is clear."""
    slide, planes = overview.slide, overview.pixels()
    small, tissue = new_slide(slide.name, [array_level(planes)], len(planes)), find_tissue(planes)
    placed = [moved(witnesses, matrix) for matrix in matrices]
    trials = [_try(Placement(), small, slide.size, own) for own in placed]
    if any(trial.is_proven for trial in trials):
        return int(np.argmax([trial.strength for trial in trials]))

    def fit(trial: Trial, own: Witnesses) -> float:
        if tissue.stands_out:
            return float(np.prod(footprint(tissue, own.coordinates, own.pitch, slide.size)))
        return broad_agreement(trial.colours[trial.seen], own.components[trial.seen])

    fits = np.array([fit(*pair) for pair in zip(trials, placed, strict=True)])
    return int(fits.argmax()) if fits.max() > fits[0] + 0.2 else 0


def check_placement(
    overview: Overview, zooms: Sequence[float], witnesses: Witnesses, *, is_visium: bool = False
) -> Placement:
    """The placement to use. The expected one is the image as it is, at the first zoom.

    `is_visium` says that this is the picture on which Space Ranger itself located the spots.
    """
    slide, planes = overview.slide, overview.pixels()
    small = new_slide(slide.name, [array_level(planes)], len(planes))
    placements = [Placement(zoom, turn) for zoom, turn in product(zooms, ORIENTATIONS)]
    trials = [
        _try(placement, small, slide.size, witnesses)
        for placement in placements
        if covers(placement, witnesses.coordinates, slide.size)
    ]
    expected = trials[0] if trials and trials[0].placement == placements[0] else None
    ranked = sorted(trials, key=lambda trial: -trial.agreement)
    tissue = find_tissue(planes)
    is_same_stain = tissue.is_brightfield and witnesses.thumbnail_is_brightfield
    if expected and is_same_stain and ranked[0].agreement < SAME_PICTURE:
        cause = "shows other detail than Space Ranger's own picture of this section"
        raise _misfit(slide, cause, "If it is a new scan of it, give --reference-image bundled.")
    if ranked and ranked[0].is_proven:
        best = ranked[0]
        rivals = [one for one in ranked if one.agreement > best.agreement * 2 / 3]
        if len(rivals) == 1 or _is_the_thumbnail(ranked, witnesses):
            return best.placement
        if all(rival is not expected for rival in rivals):
            raise _misfit(slide, "looks turned or mirrored", _remedy(best.placement, zooms[0]))
    if expected is None:
        raise off_image(slide, witnesses.coordinates, placements[0])
    if not expected.is_proven:
        _refuse_a_match_elsewhere(slide, planes, zooms[0], witnesses)
        if is_visium and tissue.is_brightfield and _is_unrelated(expected, witnesses):
            cause = "shows nothing of how their counts vary, as if it were another section's"
            raise _misfit(slide, cause, "Check that the picture and the counts are of one run.")
    _refuse_a_misfit(slide, tissue, trials, witnesses, 0.75 if is_visium else 0.93)
    return expected.placement


def _try(placement: Placement, small: Slide, size: tuple[int, int], witnesses: Witnesses) -> Trial:
    centres = placement.centres(witnesses.coordinates, size)
    seen = on_image(centres, size)
    reduction = np.array(small.size) / size
    diameter = witnesses.diameter * placement.zoom * reduction[0]
    colours = read_patches(small, (centres[seen] + 0.5) * reduction - 0.5, diameter, 1)
    return judge(placement, seen, colours[:, :, 0, 0], witnesses)


def _is_the_thumbnail(ranked: Sequence[Trial], witnesses: Witnesses) -> bool:
    """A near copy of Space Ranger's own picture wins even in a nearly symmetric tissue."""
    first, second = (trial.agreement for trial in ranked[:2])
    return witnesses.thumbnail is not None and 1 - first < (1 - second) / 3


def _is_unrelated(trial: Trial, witnesses: Witnesses) -> bool:
    return bool(
        trial.strength < UNRELATED
        and trial.seen.sum() >= FEWEST_SPOTS
        and np.median(witnesses.depths) > LEAST_DEPTH
        and patchiness(witnesses.depths, witnesses.graph) > LEAST_PATCHINESS
    )


def _refuse_a_match_elsewhere(
    slide: Slide, planes: Pixels, zoom: float, witnesses: Witnesses
) -> None:
    extent, pitch = np.array(slide.size) / zoom, witnesses.pitch
    match = match_elsewhere(planes, extent, witnesses.coordinates, witnesses.depths, pitch)
    if match is not None and match.orientation == "as-is":
        cause = f"matches their counts only when shifted by {match.shift * zoom:,.0f} pixels"
        raise _misfit(slide, cause, "If it is cropped, give the whole one, or register it.")
    if match is not None:
        raise _misfit(
            slide,
            f"matches their counts only when turned or mirrored ({match.orientation}) and shifted",
            "If the spots do lie on its tissue, the slide was aligned the wrong way round, and "
            "each has another's counts: align it again. Otherwise register the image.",
        )


def _refuse_a_misfit(
    slide: Slide, tissue: Tissue, trials: Sequence[Trial], witnesses: Witnesses, off_glass: float
) -> None:
    """With no proof of a fit, refuse only on evidence against it: a stain may show anything.

    The first trial is the expected one. `off_glass` is the share of spots that must be on tissue.
    """
    expected = trials[0]
    zoom = expected.placement.zoom
    peers = [one for one in trials if one.seen.sum() >= expected.seen.sum()]
    shares = [broad_agreement(t.colours[t.seen], witnesses.components[t.seen]) for t in peers]
    *others, best = np.argsort(shares)
    if best != 0 and shares[best] > max(shares[0] + 0.3, shares[others[-1]] + 0.2, 0.5):
        raise _misfit(slide, "looks turned or mirrored", _remedy(peers[best].placement, zoom))
    if not tissue.stands_out:
        return

    def overlap(trial: Trial) -> tuple[float, float]:
        centres = trial.placement.centres(witnesses.coordinates[trial.seen], slide.size)
        return footprint(tissue, centres, witnesses.pitch * trial.placement.zoom, slide.size)

    on_tissue, sampled = overlap(expected)
    if on_tissue >= max(off_glass, 0.9):
        return
    overlaps = [overlap(trial) for trial in trials]
    best = max(range(len(trials)), key=lambda index: sum(overlaps[index]))
    if overlaps[best][0] > max(0.95, on_tissue + 0.1) and overlaps[best][1] >= sampled:
        raise _misfit(slide, "looks turned or mirrored", _remedy(trials[best].placement, zoom))
    # Glass is certain in brightfield. In fluorescence, unstained tissue is as dark as glass.
    least_on_tissue, least_sampled = (off_glass, 0.97) if tissue.is_brightfield else (0.5, 0.6)
    if on_tissue < least_on_tissue and sampled < least_sampled:
        cause = f"has no tissue under {1 - on_tissue:.0%} of the spots, and tissue without spots"
        raise _misfit(slide, cause, "Check that it is this section's scan, uncropped.")


def off_image(slide: Slide, coordinates: Floats, placement: Placement) -> MisfitError:
    width, height = slide.size
    x, y = coordinates[:, :2].max(axis=0) * placement.zoom
    return MisfitError(
        f"{slide.name} does not fit the spots: it is {width:,} × {height:,} pixels, and most of "
        f"them lie outside it, out to {x:,.0f} × {y:,.0f}. It may be a reduced or cropped copy, or "
        "another section's. Give the full-resolution scan, or this one's scale with --image-scale."
    )


def _remedy(placement: Placement, expected_zoom: float) -> str:
    scale = f" --image-scale {placement.zoom:.6g}" if placement.zoom != expected_zoom else ""
    return f"It fits best with --orientation {placement.orientation}{scale}."


def _misfit(slide: Slide, cause: str, remedy: str) -> MisfitError:
    return MisfitError(f"{slide.name} does not fit the spots: it {cause}. {remedy} {OVERRIDE}")
