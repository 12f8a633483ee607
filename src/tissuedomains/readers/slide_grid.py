"""A section from a slide alone: a grid of spots over its tissue."""

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core import keys
from tissuedomains.core.errors import InputError
from tissuedomains.core.limits import check_size
from tissuedomains.images.opening import ImageSource, open_slide
from tissuedomains.images.regions import reduced
from tissuedomains.images.tissue import stained

GRID_PITCH = 100.0
PIXELS_PER_SPOT = 8


def tile_slide(
    image: ImageSource, *, microns_per_pixel: float | None = None, pitch: float | None = None
) -> AnnData:
    """Lay spots `pitch` microns apart (100 by default) over the tissue of a slide.

    Returns an AnnData without features, whose `obsm["spatial"]` is in the slide's pixels.
    """
    with open_slide(image) as slide:
        microns = microns_per_pixel or slide.microns_per_pixel
        if microns is None:
            raise InputError(f"The scale of {slide.name} is unknown. Give --microns-per-pixel.")
        step = (pitch or GRID_PITCH) / microns
        if not 2 <= step <= min(slide.size) / 2:
            raise InputError(
                f"Spots would be {step:,.1f} pixels apart on {slide.name}, which is "
                f"{slide.size[0]:,} × {slide.size[1]:,}. Check --microns-per-pixel and --pitch."
            )
        check_size(slide.name, "spots", int(slide.size[0] * slide.size[1] / step**2))
        side = min(PIXELS_PER_SPOT, int(step))
        planes = reduced(slide, round(max(slide.size) / step * side))
    rows, columns = np.nonzero(stained(planes, side))
    if not len(rows):
        raise InputError(f"No tissue was found on {slide.name}. Check that it is the right scan.")
    names = [f"{column}x{row}" for column, row in zip(columns, rows, strict=True)]
    places = (np.column_stack([columns, rows]) + 0.5) * side * slide.size / planes.shape[
        :0:-1
    ] - 0.5
    return AnnData(
        obs=pd.DataFrame(index=names), obsm={keys.SPATIAL: places}, uns={keys.TILED: True}
    )
