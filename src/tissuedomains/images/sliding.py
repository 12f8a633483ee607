"""Sliding the spots' depths over an image in every orientation, to find where they belong."""

from dataclasses import dataclass

import numpy as np

from tissuedomains.core.arrays import Floats, Ints, Pixels
from tissuedomains.images.orientation import ORIENTATIONS, Placement

CELLS_PER_PITCH, MOST_CELLS = 3, 320
# In standard errors. The best of a million chance matches reaches about 5.
PROOF = 7.0
# Straight or round borders match in several orientations, and the true detail in one alone.
LEAD = 1.4


@dataclass(frozen=True)
class Match:
    orientation: str
    shift: float
    """In the coordinates' unit."""


def match_elsewhere(
    planes: Pixels, extent: Floats, coordinates: Floats, depths: Floats, pitch: float
) -> Match | None:
    """Where the depths' detail certainly matches the image's, if not where the spots lie.

    `extent` is the image's width and height in the coordinates' unit.
    """
    from scipy import fft

    longest = max(*extent, *np.ptp(coordinates[:, :2], axis=0))
    cell = max(pitch / CELLS_PER_PITCH, longest / MOST_CELLS)
    shape = (fft.next_fast_len(int(longest / cell) + 2, real=True),) * 2
    picture = _image_detail(planes, np.maximum(np.rint(extent / cell), 1).astype(int))
    spots = _depth_detail((coordinates[:, :2] // cell).astype(int) % shape[0], depths, shape)
    if not (picture.any() and spots.any()):
        return None
    spectra = fft.rfft2([spots, spots**2]).conj()
    peaks = {}
    for orientation in ORIENTATIONS:
        turned = Placement(1, orientation).turn(picture)
        sums, variances = fft.irfft2(spectra * fft.rfft2([turned, turned**2], shape), shape)
        scores = np.abs(sums) / np.sqrt(np.maximum(variances, 0.2 * variances.max()))
        # Neighbouring cells are not independent, so the other shifts say what chance gives.
        scores /= np.sqrt(np.square(scores[variances > 0.2 * variances.max()]).mean())
        steps = np.array(np.unravel_index(scores.argmax(), shape))
        peaks[orientation] = scores.max(), cell * np.hypot(*np.minimum(steps, shape[0] - steps))
    best, second = sorted(peaks, key=lambda name: -peaks[name][0])[:2]
    score, shift = peaks[best]
    is_in_place = best == "as-is" and shift <= max(pitch, 2 * cell)
    is_certain = score > max(PROOF, LEAD * peaks[second][0])
    return Match(best, float(shift)) if is_certain and not is_in_place else None


def _image_detail(planes: Pixels, size: Ints) -> Floats:
    from PIL import Image
    from scipy.ndimage import gaussian_filter

    whole = Image.fromarray(planes.mean(axis=0, dtype=np.float32))
    grey = np.asarray(whole.resize(tuple(size.tolist()), Image.Resampling.BILINEAR))
    return _tamed(gaussian_filter(grey, 0.5) - gaussian_filter(grey, CELLS_PER_PITCH))


def _depth_detail(cells: Ints, depths: Floats, shape: tuple[int, int]) -> Floats:
    from scipy.ndimage import gaussian_filter

    index = cells[:, 0] + shape[1] * cells[:, 1]
    sums, counts = (
        np.bincount(index, weights, shape[0] * shape[1]).reshape(shape).astype(np.float32)
        for weights in (depths - np.median(depths), None)
    )
    near_sums, near_counts = gaussian_filter([sums, counts], CELLS_PER_PITCH, axes=(1, 2))
    return _tamed(sums - counts * near_sums / np.maximum(near_counts, 1e-9))


def _tamed(detail: Floats) -> Floats:
    """From -1 to 1, so that the tissue's edge counts no more than its inside."""
    sizes = np.abs(detail[detail != 0])
    return (detail / np.quantile(sizes, 0.8)).clip(-1, 1) if len(sizes) else detail
