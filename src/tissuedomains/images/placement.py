"""Checking that an image fits the spots, and correcting it when the cause is certain."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.images.evidence import Witnesses, broad_agreement, fine_agreement, footprint
from tissuedomains.images.orientation import ORIENTATIONS, Placement
from tissuedomains.images.overview import Overview
from tissuedomains.images.patches import on_image, read_patches
from tissuedomains.images.slide import Slide, array_level, new_slide
from tissuedomains.images.tissue import Tissue, find_tissue

LEAST_SHARE_ON_IMAGE = 0.5
# In standard errors. Wrongly placed real scans reach about 3, and rightly placed ones 5 to 30.
PROOF = 4.5
# The least agreement in detail between a scan and the picture that was made from it.
SAME_PICTURE = 0.45
OVERRIDE = "If it does fit as it is, give --orientation as-is."


@dataclass(frozen=True)
class Trial:
    """One placement, and the image's mean colours under the spots."""

    placement: Placement
    seen: Bools
    colours: Floats
    agreement: float

    @property
    def is_proven(self) -> bool:
        return self.agreement * np.sqrt(self.seen.sum()) > PROOF


def judge(placement: Placement, seen: Bools, colours: Floats, witnesses: Witnesses) -> Trial:
    everywhere = np.zeros((len(seen), colours.shape[1]), np.float32)
    everywhere[seen] = colours
    known = [witnesses.depths[:, None], witnesses.thumbnail]
    reference = np.hstack([columns for columns in known if columns is not None])
    agreement = fine_agreement(everywhere, reference, seen, witnesses.graph)
    return Trial(placement, seen, everywhere, agreement)


def covers(placement: Placement, coordinates: Floats, size: tuple[int, int]) -> bool:
    return on_image(placement.centres(coordinates, size), size).mean() >= LEAST_SHARE_ON_IMAGE


def check_placement(overview: Overview, zooms: Sequence[float], witnesses: Witnesses) -> Placement:
    """The placement to use. The expected one is the image as it is, at the first zoom."""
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
    _refuse_a_misfit(slide, tissue, expected, trials, witnesses)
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


def _refuse_a_misfit(
    slide: Slide, tissue: Tissue, expected: Trial, trials: Sequence[Trial], witnesses: Witnesses
) -> None:
    """With no proof of a fit, refuse only on evidence against it: a stain may show anything."""
    zoom = expected.placement.zoom
    if not tissue.stands_out:
        peers = [one for one in trials if one.seen.sum() >= expected.seen.sum()]
        shares = [broad_agreement(t.colours[t.seen], witnesses.components[t.seen]) for t in peers]
        *others, best = np.argsort(shares)
        if best != 0 and shares[best] > max(shares[0] + 0.3, shares[others[-1]] + 0.2, 0.5):
            raise _misfit(slide, "looks turned or mirrored", _remedy(peers[best].placement, zoom))
        return

    def overlap(trial: Trial) -> tuple[float, float]:
        centres = trial.placement.centres(witnesses.coordinates[trial.seen], slide.size)
        return footprint(tissue, centres, witnesses.pitch * trial.placement.zoom, slide.size)

    overlaps = [overlap(trial) for trial in trials]
    on_tissue, sampled = overlaps[0]
    best = max(range(len(trials)), key=lambda index: sum(overlaps[index]))
    if overlaps[best][0] > max(0.95, on_tissue + 0.1) and overlaps[best][1] >= sampled:
        raise _misfit(slide, "looks turned or mirrored", _remedy(trials[best].placement, zoom))
    # Glass is certain in brightfield. In fluorescence, unstained tissue is as dark as glass.
    least_on_tissue, least_sampled = (0.93, 0.97) if tissue.is_brightfield else (0.5, 0.6)
    if on_tissue < least_on_tissue and sampled < least_sampled:
        cause = f"has no tissue under {1 - on_tissue:.0%} of the spots, and tissue without spots"
        raise _misfit(slide, cause, "Check that it is this section's scan, uncropped.")


def off_image(slide: Slide, coordinates: Floats, placement: Placement) -> InputError:
    width, height = slide.size
    x, y = coordinates[:, :2].max(axis=0) * placement.zoom
    return InputError(
        f"{slide.name} does not fit the spots: it is {width:,} × {height:,} pixels, and most of "
        f"them lie outside it, out to {x:,.0f} × {y:,.0f}. It may be a reduced or cropped copy, or "
        "another section's. Give the full-resolution scan, or this one's scale with --image-scale."
    )


def _remedy(placement: Placement, expected_zoom: float) -> str:
    scale = f" --image-scale {placement.zoom:.6g}" if placement.zoom != expected_zoom else ""
    return f"It fits best with --orientation {placement.orientation}{scale}."


def _misfit(slide: Slide, cause: str, remedy: str) -> InputError:
    return InputError(f"{slide.name} does not fit the spots: it {cause}. {remedy} {OVERRIDE}")
