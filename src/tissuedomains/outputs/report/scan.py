"""The scan behind a result, in colour, at any place and reduction."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from tissuedomains.cohort.section import Section
from tissuedomains.core.arrays import Floats, Pixels
from tissuedomains.core.errors import InputError
from tissuedomains.core.parallel import thread_map
from tissuedomains.images.opening import open_slide
from tissuedomains.images.overview import Overview
from tissuedomains.images.slide import BLOCK, COLOUR_NAMES, Slide
from tissuedomains.readers.pictures import MOST_CHANNELS, Picture
from tissuedomains.spatial import transforms

type Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels at full resolution."""


@dataclass(frozen=True)
class Scan:
    slide: Slide
    matrix: Floats
    """From the spots' coordinates to its pixels."""

    @cached_property
    def tops(self) -> Floats:
        """The values shown brightest. They are the whole scan's, so that its tiles match."""
        planes = Overview(self.slide).pixels()[:MOST_CHANNELS]
        axis = None if self.slide.channel_names == COLOUR_NAMES else (1, 2)
        return np.maximum(np.percentile(planes, 99.7, axis=axis, keepdims=True), 1e-30)

    def around(self, bounds: Floats, most_pixels: float) -> tuple[Image.Image, Floats]:
        """The part between two corners in the spots' coordinates, and the matrix to its pixels."""
        corners = np.array([[x, y] for x in bounds[:, 0] for y in bounds[:, 1]])
        pixels, size = transforms.apply(self.matrix, corners), np.array(self.slide.size)
        low = pixels.min(axis=0).clip(0, size - 1).astype(int)
        high = np.ceil(pixels.max(axis=0)).clip(low + 1, size).astype(int)
        # Scans store their smaller copies at powers of two.
        reduction = 2 ** max(int(np.ceil(np.log2((high - low).prod() / most_pixels) / 2)), 0)
        (left, top), (right, bottom) = (low // reduction * reduction).tolist(), high.tolist()
        shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
        image = self.region((left, top, right, bottom), reduction)
        return image, transforms.scaling(1 / reduction) @ shift @ self.matrix

    def region(self, box: Box, reduction: int) -> Image.Image:
        """Read in strips that shrink as they come, so a scan without a pyramid fits in memory."""
        level = self.slide.coarsest_level(reduction)
        zoom = np.tile(np.array([level.width, level.height]) / self.slide.size, 2)
        exact, factor = np.multiply(box, zoom), max(int(1.01 * reduction * zoom[0]), 1)
        left, top = np.floor(exact[:2]).astype(int).tolist()
        right, bottom = np.ceil(exact[2:] - 1e-6).astype(int).tolist()
        channels, height = self.slide.channels[:MOST_CHANNELS], factor * -(-BLOCK // factor)

        def strip(start: int) -> Image.Image:
            rows = slice(start, min(start + height, bottom))
            planes = level.read(rows, slice(left, right), channels)
            return Image.fromarray(self._in_colour(planes)).reduce(factor)

        joined = Image.new("RGB", (-(-(right - left) // factor), -(-(bottom - top) // factor)))
        for number, part in enumerate(thread_map(strip, range(top, bottom, height))):
            joined.paste(part, (0, number * height // factor))
        size = (-(-(box[2] - box[0]) // reduction), -(-(box[3] - box[1]) // reduction))
        if joined.size == size:
            return joined
        inner = np.minimum((exact - [left, top, left, top]) / factor, joined.size * 2)
        return joined.resize(size, Image.Resampling.BILINEAR, tuple(inner))

    def _in_colour(self, planes: Pixels) -> Pixels:
        if planes.dtype != np.uint8:
            planes = (255 * np.nan_to_num(planes / self.tops).clip(0, 1)).astype(np.uint8)
        names = [self.slide.channel_names[channel] for channel in self.slide.channels]
        picture = Picture(planes.transpose(1, 2, 0), names[: len(planes)], self.matrix)
        return np.ascontiguousarray(picture.rgb)


@contextmanager
def open_scan(sample: Section, label: str) -> Iterator[Scan | None]:
    """None if the result used no scan, or if its file has since moved or changed size."""
    record = sample.adata.uns[label]
    image = record.get("image", {})
    with ExitStack() as stack:
        scan = None
        for path in _places(sample, image["source"]) if image.get("is_scan") else ():
            with suppress(InputError):
                slide = stack.enter_context(open_slide(path))
                if tuple(image.get("size", slide.size)) == slide.size:
                    channels = list(record["settings"]["channels"])
                    scan = Scan(slide.select(channels), np.asarray(image["matrix"]))
                    break
        yield scan


def _places(sample: Section, source: str) -> list[Path]:
    """A stored result's relative path most likely starts in a folder above that result."""
    if "image" in sample.inputs:
        return [Path(sample.inputs["image"])]
    above = Path(sample.inputs["input"]).absolute().parents if "input" in sample.inputs else ()
    return list(dict.fromkeys(folder / source for folder in [*above, Path()]))


def jpeg(picture: Image.Image, quality: int) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return file.getvalue()
