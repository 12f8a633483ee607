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
    corners = np.array([[-margin, -margin], layout.places.max(axis=0) + margin])
    return _backdrop(*scan.around(layout.coordinates(corners), most_pixels), layout)


def _backdrop(image: Image.Image, to_pixels: Floats, layout: Layout) -> Json:
    source = "data:image/jpeg;base64," + base64.b64encode(jpeg(image, QUALITY)).decode()
    return {"source": source, "matrix": layout.canvas_matrix(to_pixels)}
