"""The TIFF family: plain, BigTIFF, OME-TIFF, ImageJ stacks, QPTIFF and Aperio."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tissuedomains.core.arrays import Pixels
from tissuedomains.core.errors import InputError
from tissuedomains.core.limits import check_size
from tissuedomains.images import tiff_metadata
from tissuedomains.images.slide import BLOCK, Level, Slide, array_level, new_slide

# Focal planes and time points are projected by their maximum.
PROJECTED_AXES = "ZT"
ALPHA_SAMPLES = (1, 2)
PALETTE = 3
DAMAGE = "invalid page offset|corrupted|missing .* frames|failed to read"


@contextmanager
def refusing_damage() -> Iterator[None]:
    """tifffile only logs that pages are missing, and goes on with the rest."""
    messages: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        messages.append(record.getMessage())
        return False

    logging.getLogger("tifffile").addFilter(keep)
    try:
        yield
    finally:
        logging.getLogger("tifffile").removeFilter(keep)
    for message in messages:
        if re.search(DAMAGE, message):
            raise ValueError(message)


def tiff_slide(tiff: Any, name: str) -> Slide:
    """`tiff` is an open `tifffile.TiffFile`, which must stay open while the slide is read."""
    tiff.filehandle.set_lock(True)
    largest = max(tiff.series, key=lambda one: one.keyframe.imagewidth * one.keyframe.imagelength)
    check_size(name, "pixels", largest.keyframe.imagewidth * largest.keyframe.imagelength)
    if not _pages_are_planes(largest):
        planes = _whole_series(largest, name)
        levels, n_channels = [array_level(planes)], len(planes)
    else:
        # Some writers give each channel's page a series of its own.
        parts = [one for one in tiff.series if one.shape == largest.shape and not tiff.is_ome]
        parts = parts if len(parts) > 1 and largest.ndim == 2 else [largest]
        depth = min(len(part.levels) for part in parts)
        planes_by_level = [
            [channel for part in parts for channel in _channel_planes(part.levels[index])]
            for index in range(depth)
        ]
        n_channels = len(planes_by_level[0])
        levels = [_paged_level(one, name) for one in planes_by_level if len(one) == n_channels]
    check_size(name, "channels", n_channels)
    names = tiff_metadata.channel_names(tiff, largest, n_channels)
    return new_slide(
        name, levels, n_channels, names, tiff_metadata.microns_per_pixel(tiff, largest)
    )


def _pages_are_planes(series: Any) -> bool:
    """False for an array saved with its channels last, whose pages are its rows."""
    page = series.keyframe
    longest = sorted(series.shape)[-2:]
    is_plane = sorted([page.imagelength, page.imagewidth]) == longest
    n_values = len(series.pages) * page.size
    return (
        is_plane
        and page.imagedepth == 1
        and page.photometric != PALETTE
        and n_values == series.size
    )


def _whole_series(series: Any, name: str) -> Pixels:
    page = series.keyframe
    if series.dataoffset is None:
        check_size(name, "pixel values in one piece", series.size)
        values = series.asarray()
    else:
        dtype = series.parent.byteorder + series.dtype.char
        values = series.parent.filehandle.memmap_array(dtype, series.shape, series.dataoffset)
    if page.photometric == PALETTE and values.ndim == 2:
        return page.colormap[:, values]
    plane_axes = sorted(np.argsort(values.shape, kind="stable")[-2:])
    values = np.moveaxis(values, plane_axes, (-2, -1))
    return values.reshape(-1, *values.shape[-2:])


Plane = tuple[Any, int]
"""A page, and one of its samples."""


def _channel_planes(series: Any) -> list[list[Plane]]:
    """For each channel, the planes whose maximum it is."""
    page = series.keyframe
    n_outer = series.ndim - page.ndim
    axes, shape = series.axes[:n_outer], series.shape[:n_outer]
    # ImageJ files often keep their channels as the slices of a plain stack.
    has_channels = "C" in axes or page.samplesperpixel > 1 or series.kind == "ome"
    projected = [i for i, axis in enumerate(axes) if has_channels and axis in PROJECTED_AXES]
    indices = np.arange(len(series.pages)).reshape(shape)
    indices = np.moveaxis(indices, projected, range(-len(projected), 0))
    stacks = indices.reshape(-1, int(np.prod([shape[i] for i in projected])))
    has_alpha = page.samplesperpixel == 4 and any(s in ALPHA_SAMPLES for s in page.extrasamples)
    # Four stains saved as a bare array are labelled RGBA too, but those are rarely 8-bit.
    n_samples = page.samplesperpixel - (has_alpha and page.bitspersample == 8)
    return [
        [(series.pages[int(index)], sample) for index in stack]
        for stack in stacks
        for sample in range(n_samples)
    ]


def _paged_level(channel_planes: list[list[Plane]], name: str) -> Level:
    if any(page is None for planes in channel_planes for page, _ in planes):
        raise InputError(f"{name} refers to planes in other files. Copy them all beside it.")
    key = channel_planes[0][0][0].keyframe
    key.decode  # noqa: B018  Built on first use, which is not safe in a thread.
    piece = (BLOCK, BLOCK) if key.is_memmappable else _segment_shape(key)
    check_size(name, "pixel values in one piece", piece[0] * piece[1] * key.shaped[-1])

    def read(rows: slice, columns: slice, channels: Sequence[int]) -> Pixels:
        result = np.zeros(
            (len(channels), rows.stop - rows.start, columns.stop - columns.start), key.dtype
        )
        decoded: dict[tuple[int, int], Pixels] = {}
        for target, channel in zip(result, channels, strict=True):
            for depth, (page, sample) in enumerate(channel_planes[channel]):
                layer, interleaved = divmod(sample, key.shaped[-1])
                if (id(page), layer) not in decoded:
                    decoded[id(page), layer] = _read_region(page, layer, rows, columns)
                plane = decoded[id(page), layer][..., interleaved]
                target[...] = np.maximum(target, plane) if depth else plane
        return result

    # A full-width strip needs fewer rows to be worth a read.
    least = (BLOCK if piece[1] < key.imagewidth else BLOCK // 4, BLOCK)
    block = tuple(side * max(1, wanted // side) for side, wanted in zip(piece, least, strict=True))
    return Level(key.imagelength, key.imagewidth, read, (block[0], block[1]))


def _segment_shape(key: Any) -> tuple[int, int]:
    return (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)


def _read_region(page: Any, layer: int, rows: slice, columns: slice) -> Pixels:
    """Rows × columns × interleaved samples, from the tiles or strips that cover them."""
    key, file = page.keyframe, page.parent.filehandle
    if key.is_memmappable:
        dtype = page.parent.byteorder + key.dtype.char
        with file.lock:
            return file.memmap_array(dtype, key.shaped, page.dataoffsets[0])[
                layer, 0, rows, columns
            ]
    height, width = _segment_shape(key)
    down, across = -(-key.imagelength // height), -(-key.imagewidth // width)
    tops = range(rows.start // height, -(-rows.stop // height))
    lefts = range(columns.start // width, -(-columns.stop // width))

    def segment(top: int, left: int) -> Pixels:
        index = (layer * down + top) * across + left
        with file.lock:
            file.open()
            file.seek(page.dataoffsets[index])
            data = file.read(page.databytecounts[index])
        if len(data) < page.databytecounts[index]:
            raise ValueError("the file ends early")
        pixels = key.decode(
            data or None, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader
        )[0]
        return np.zeros((height, width, key.shaped[-1]), key.dtype) if pixels is None else pixels[0]

    if len(tops) == len(lefts) == 1:
        joined = segment(tops[0], lefts[0])
    else:
        joined = np.zeros((len(tops) * height, len(lefts) * width, key.shaped[-1]), key.dtype)
        for i, top in enumerate(tops):
            for j, left in enumerate(lefts):
                part = segment(top, left)
                joined[i * height :, j * width :][: len(part), : part.shape[1]] = part
    y, x = tops[0] * height, lefts[0] * width
    return joined[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
