"""Compressed HDF5 arrays, several times faster than HDF5 reads them with zlib on one thread."""

from typing import Any

import h5py
import numpy as np
from numpy.typing import DTypeLike, NDArray

from tissuedomains.core.parallel import spans, thread_map

SHUFFLE, DEFLATE = h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_DEFLATE
VALUES_AT_A_TIME = 1 << 19


def read_vector(dataset: h5py.Dataset, dtype: DTypeLike) -> NDArray[Any]:
    """The whole of a one-dimensional dataset, as `dtype`."""
    layout = dataset.id.get_create_plist()
    filters = [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]
    if (
        filters not in ([DEFLATE], [SHUFFLE, DEFLATE])
        or dataset.ndim != 1
        or dataset.dtype.kind not in "iuf"
        or len(dataset) < VALUES_AT_A_TIME
        or dataset.id.get_num_chunks() * dataset.chunks[0] < len(dataset)
    ):
        return dataset.astype(dtype)[:]
    from imagecodecs import deflate_decode

    (length,), stored, result = dataset.chunks, dataset.dtype, np.empty(len(dataset), dtype)

    def fill(span: slice) -> None:
        starts = range(span.start, span.stop, length)
        chunks = [dataset.id.read_direct_chunk((start,)) for start in starts]
        if any(skipped_filters for skipped_filters, _ in chunks):
            result[span] = dataset[span]
            return
        raw = np.empty((len(chunks), length * stored.itemsize), np.uint8)
        for (_, packed), target in zip(chunks, raw, strict=True):
            if len(deflate_decode(packed, out=target)) != len(target):
                raise ValueError("a chunk ends early")
        if SHUFFLE in filters:
            # A shuffled chunk has all the first bytes of its values, then all the second ones.
            planes = raw.reshape(len(chunks), stored.itemsize, length)
            raw = np.stack(list(planes.swapaxes(0, 1)), axis=-1)
        result[span] = raw.reshape(-1).view(stored)[: span.stop - span.start]

    list(thread_map(fill, spans(len(result), max(VALUES_AT_A_TIME // length, 1) * length)))
    return result
