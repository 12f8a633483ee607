"""Channel names and pixel size, wherever each TIFF dialect keeps them."""

import re
from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree

from tissuedomains.images.slide import COLOUR_NAMES

MICRONS_IN = {
    "nm": 1e-3,
    "µm": 1.0,
    "μm": 1.0,
    "um": 1.0,
    "micron": 1.0,
    "\\u00B5m": 1.0,
    "mm": 1e3,
}
MICRONS_IN_RESOLUTION_UNIT = {2: 25400.0, 3: 1e4, 4: 1e3, 5: 1.0}
# Resolution tags coarser than this are a screen's or a printer's, not a microscope's.
COARSEST_MICRONS = 20.0
# Converters write a millimetre or more when they do not know the size.
COARSEST_STATED = 1000.0


def channel_names(tiff: Any, series: Any, n_channels: int) -> Sequence[str]:
    names: Sequence[str] = ()
    if tiff.is_ome:
        names = [one.get("Name", "") for one in _ome_pixels(tiff, series).findall("{*}Channel")]
    elif tiff.is_imagej:
        labels = tiff.imagej_metadata.get("Labels", ())
        names = [label.split("\n")[0] for label in labels[:n_channels]]
    elif tiff.is_qpi:
        pages = (ElementTree.fromstring(page.aspage().description) for page in series.pages)
        names = [page.findtext("Biomarker") or page.findtext("Name") or "" for page in pages]
    if len(names) != n_channels and series.keyframe.samplesperpixel > 1:
        return COLOUR_NAMES
    return names


def microns_per_pixel(tiff: Any, series: Any) -> float | None:
    page = series.keyframe
    if tiff.is_ome and (size := (pixels := _ome_pixels(tiff, series)).get("PhysicalSizeX")):
        unit = MICRONS_IN.get(pixels.get("PhysicalSizeXUnit", "µm"))
        return float(size) * unit if unit and 0 < float(size) * unit < COARSEST_STATED else None
    if aperio := re.search(r"\|MPP = ([\d.]+)", page.description):
        return float(aperio[1])
    unit = MICRONS_IN_RESOLUTION_UNIT.get(page.resolutionunit)
    if tiff.is_imagej:
        unit = MICRONS_IN.get(tiff.imagej_metadata.get("unit"), unit)
    pixels_per_unit = page.resolution[0]
    if unit and pixels_per_unit and unit / pixels_per_unit < COARSEST_MICRONS:
        return unit / pixels_per_unit
    return None


def _ome_pixels(tiff: Any, series: Any) -> ElementTree.Element:
    """The description of this series, among the file's images."""
    images = ElementTree.fromstring(tiff.ome_metadata).findall("{*}Image/{*}Pixels")
    own = [one for one in images if one.get("SizeX") == str(series.keyframe.imagewidth)]
    return next(iter(own or images), ElementTree.Element("Pixels"))
