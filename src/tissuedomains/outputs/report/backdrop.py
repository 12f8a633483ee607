"""The one picture that a page holds of each section."""

import base64

import numpy as np
from anndata import AnnData
from PIL import Image

from tissuedomains.core.arrays import Floats
from tissuedomains.outputs.report.layout import Layout
from tissuedomains.outputs.report.packing import Json
from tissuedomains.outputs.report.scan import Scan, jpeg
from tissuedomains.readers.pictures import picture_of
from tissuedomains.spatial import transforms

MARGIN_IN_RADII = 6
QUALITY = 70


def stored_backdrop(adata: AnnData, label: str, layout: Layout, most_pixels: float) -> Json | None:
    """From the small copy that the result keeps."""
    if (picture := picture_of(adata, label)) is None:
        return None
    image = Image.fromarray(np.ascontiguousarray(picture.rgb))
    factor = int(np.ceil(np.sqrt(image.width * image.height / most_pixels)))
    return _backdrop(image.reduce(factor), transforms.scaling(1 / factor) @ picture.matrix, layout)


def scan_backdrop(scan: Scan, layout: Layout, most_pixels: float) -> Json:
    """The part of the scan under the spots, as sharp as fits."""
    margin = MARGIN_IN_RADII * layout.radius
    ends = [(-margin, side + margin) for side in layout.places.max(axis=0).tolist()]
    corners = layout.coordinates(np.array([[x, y] for x in ends[0] for y in ends[1]]))
    pixels = transforms.apply(scan.matrix, corners).clip(0, scan.slide.size)
    area = max(np.ptp(pixels, axis=0).prod(), most_pixels)
    # Scans store their smaller copies at powers of two.
    reduction = 2 ** int(np.ceil(np.log2(area / most_pixels) / 2))
    left, top = (int(end) // reduction * reduction for end in pixels.min(axis=0))
    right, bottom = (int(end) for end in pixels.max(axis=0))
    shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
    image = scan.region((left, top, right, bottom), reduction)
    return _backdrop(image, transforms.scaling(1 / reduction) @ shift @ scan.matrix, layout)


def _backdrop(image: Image.Image, to_pixels: Floats, layout: Layout) -> Json:
    source = "data:image/jpeg;base64," + base64.b64encode(jpeg(image, QUALITY)).decode()
    return {"source": source, "matrix": layout.canvas_matrix(to_pixels)}
