"""Choosing the reader for an image."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.errors import reading
from tissuedomains.images.slide import Level, Slide, array_slide

type ImageSource = str | PathLike[str] | Pixels
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
OTHER_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jp2",
    ".bmp",
    ".tif",
    ".tiff",
    ".btf",
    ".qptiff",
    ".svs",
)
SCANNER_SUFFIXES = (".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".dcm", ".czi")


def is_image(path: Path) -> bool:
    return path.suffix.lower() in (*SCANNER_SUFFIXES, *OTHER_SUFFIXES)


@contextmanager
def open_slide(source: ImageSource) -> Iterator[Slide]:
    """Open a file, or wrap an array. No pixels are decoded until they are needed."""
    if not isinstance(source, str | PathLike):
        yield array_slide(source, "the image")
        return
    path = Path(source).expanduser()
    with ExitStack() as stack:
        with reading(path, "an image"):
            slide = _open(path, stack)
        levels = tuple(_naming_failures(one, path) for one in slide.levels)
        yield replace(slide, levels=levels, content=path)


def _open(path: Path, stack: ExitStack) -> Slide:
    with path.open("rb") as file:
        signature = file.read(4)
    if path.suffix.lower() in SCANNER_SUFFIXES:
        import openslide

        from tissuedomains.images.whole_slide import whole_slide

        return whole_slide(stack.enter_context(openslide.OpenSlide(path)), str(path))
    if signature in TIFF_SIGNATURES:
        import tifffile

        from tissuedomains.images.tiff import refusing_damage, tiff_slide

        with refusing_damage():
            return tiff_slide(stack.enter_context(tifffile.TiffFile(path)), str(path))
    from tissuedomains.images.plain import open_picture

    return open_picture(path)


def _naming_failures(level: Level, path: Path) -> Level:
    return replace(level, read=reading(path, "an image")(level.read))
