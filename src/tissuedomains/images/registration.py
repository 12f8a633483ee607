"""Finding where the spots fall on another scan of the same section."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.core.errors import InputError, require_extra
from tissuedomains.images.regions import reduced
from tissuedomains.images.slide import Slide
from tissuedomains.spatial.transforms import apply, scaling, similarity

# Fiducials narrower than this share of their length cannot tell a scan from its mirror image.
LEAST_BREADTH = 0.02
MOST_RESIDUAL = 0.02
WORKING_SIDE = 1600
FEWEST_MATCHES = 25


@dataclass(frozen=True)
class Registration:
    matrix: Floats
    """From the spots' coordinates to the scan's pixels."""
    method: str
    residual: float | None = None
    """Root mean square distance of the matched points, in the scan's pixels."""
    n_points: int = 0
    reading: str = ""
    """How the files were understood, if not in the usual way."""

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.matrix) < 0)


def from_fiducials(sources: Floats, targets: Floats, name: object) -> Registration:
    """The least-squares similarity transform, mirrored if the pairs say so."""
    for points in (sources, targets):
        if len(np.unique(points, axis=0)) < max(len(points), 3):
            raise InputError(
                f"{name} has {len(points)} fiducials in {len(np.unique(points, axis=0))} distinct "
                "places. Give at least 3 pairs, each at its own place around the tissue."
            )
        length, breadth = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
        if breadth < LEAST_BREADTH * length:
            raise InputError(
                f"The fiducials in {name} lie on one line, so a mirrored scan would fit too. "
                "Add one on the other side of the tissue."
            )
    fits = [similarity(sources, targets, mirrored=mirrored) for mirrored in (False, True)]
    matrix, residual = min(fits, key=lambda fit: fit[1])
    if residual > MOST_RESIDUAL * np.sqrt(targets.var(axis=0).sum()):
        misses = np.linalg.norm(apply(matrix, sources) - targets, axis=1)
        raise InputError(
            f"No scale, turn and shift fits the fiducials in {name}: they miss by {residual:.1f} "
            f"pixels, and pair {misses.argmax() + 1} by the most. Check that each row is one point."
        )
    return Registration(matrix, "fiducials", residual, len(sources))


def from_images(reference: Slide, reference_zoom: float, scan: Slide) -> Registration:
    """Match SIFT landmarks. The spots lie on `reference` at their coordinates times the zoom."""
    require_extra("registration", "--reference-image")
    import cv2

    (first, to_first), (second, to_second) = _grey(reference), _grey(scan)
    detector = cv2.SIFT.create(6000, contrastThreshold=0.02, enable_precise_upscale=True)

    def landmarks(picture: Pixels) -> tuple[Floats, Floats]:
        points, descriptors = detector.detectAndCompute(picture, None)
        return np.array([point.pt for point in points]), descriptors

    targets, target_descriptors = landmarks(second)
    best = (np.zeros((0, 2)), np.zeros((0, 2)), False)
    for mirrored in (False, True):
        sources, descriptors = landmarks(
            np.ascontiguousarray(first[:, ::-1]) if mirrored else first
        )
        if min(len(sources), len(targets)) < FEWEST_MATCHES:
            continue
        nearest = cv2.BFMatcher().knnMatch(descriptors, target_descriptors, k=2)
        # One match for each landmark of the scan: many onto one would fit a scale of zero.
        clear = {a.trainIdx: a.queryIdx for a, b in nearest if a.distance < 0.8 * b.distance}
        if len(clear) < FEWEST_MATCHES:
            continue
        pairs = sources[list(clear.values())], targets[list(clear)]
        agree = cv2.estimateAffinePartial2D(*pairs, ransacReprojThreshold=3)[1].ravel() > 0
        if agree.sum() > len(best[0]):
            unmirrored = pairs[0] * [-1, 1] + [first.shape[1] - 1, 0] if mirrored else pairs[0]
            best = (unmirrored[agree], pairs[1][agree], mirrored)
    if len(np.unique(best[1], axis=0)) < FEWEST_MATCHES:
        raise InputError(
            f"{scan.name} shares too few landmarks with {reference.name} to be registered to it. "
            "Check that both show the same section in the same stain, or give --fiducials."
        )
    sources = apply(np.linalg.inv(to_first @ scaling(reference_zoom)), best[0])
    targets = apply(np.linalg.inv(to_second), best[1])
    for _ in range(3):
        matrix, residual = similarity(sources, targets, mirrored=best[2])
        misses = np.linalg.norm(apply(matrix, sources) - targets, axis=1)
        close = misses <= 3 * np.median(misses)
        sources, targets = sources[close], targets[close]
    return Registration(matrix, "landmarks", residual, len(sources))


def _grey(slide: Slide) -> tuple[Pixels, Floats]:
    """An 8-bit picture with bright tissue, and the map from the slide's pixels to its own."""
    grey = reduced(slide, WORKING_SIDE).mean(axis=0)
    low, middle, high = np.percentile(grey, [0.5, 50, 99.5])
    levels = ((grey - low) / max(high - low, 1e-30)).clip(0, 1)
    is_bright_field = middle - low > high - middle
    picture = (255 * (1 - levels if is_bright_field else levels)).astype(np.uint8)
    return picture, scaling(np.array(grey.shape[::-1]) / slide.size)
