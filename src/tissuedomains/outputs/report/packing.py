"""Arrays as compressed text inside JSON. script/packing.js reads them back."""

import base64
import json
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tissuedomains.core.arrays import Floats, Sparse

type Json = dict[str, Any]
NONE = 255
"""The byte of a spot that has no label, mark or value."""
OVERFLOW = 255


def packed(values: NDArray[Any], dtype: str = "uint8") -> Json:
    # Measurements hardly repeat, so a search for matches would cost far more than it saves.
    return _deflated(np.ascontiguousarray(values, dtype).data, dtype, zlib.Z_HUFFMAN_ONLY)


def packed_codes(codes: NDArray[Any], dtype: str = "uint8") -> Json:
    """The code -1 becomes the type's largest number."""
    return _deflated(np.ascontiguousarray(codes.astype(dtype)).data, dtype, zlib.Z_RLE)


def packed_shares(shares: Floats, steps: int) -> Json:
    """Values from 0 to 1, or NaN, in a byte each."""
    return packed(np.where(np.isnan(shares), NONE, np.rint(steps * shares.clip(0, 1))))


def packed_json(value: object) -> Json:
    return _deflated(as_json(value).encode(), "json", zlib.Z_DEFAULT_STRATEGY)


def packed_counts(counts: Sparse, scales: Floats) -> Json:
    """Row by row, at about a byte for each entry. A row's values are multiplied by its scale.

    Whole numbers are exact. Other values are rounded up to one of 254 steps of their column.
    """
    counts = counts if counts.has_sorted_indices else counts.sorted_indices()
    lengths, gaps = np.diff(counts.indptr), counts.indices.copy()
    gaps[1:] -= counts.indices[:-1]
    starts = counts.indptr[:-1][lengths > 0]
    gaps[starts] = counts.indices[starts]
    steps, whole = np.ones(counts.shape[1]), counts.data.clip(max=2**30).astype(np.int32)
    if (whole != counts.data).any():
        steps = np.maximum(counts.max(axis=0).toarray() / (OVERFLOW - 1), 1e-30)
        whole = np.ceil(counts.data / steps[counts.indices] - 1e-3).astype(np.int32)
    return {
        "lengths": packed(lengths, "uint32"),
        "gaps": _mostly_small(gaps),
        "counts": _mostly_small(whole),
        "steps": packed(steps, "float32"),
        "scales": packed(scales, "float32"),
    }


def as_json(value: object) -> str:
    """Safe inside a script element, whatever text it holds."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def _mostly_small(numbers: NDArray[Any]) -> Json:
    small = np.minimum(numbers, OVERFLOW).astype(np.uint8)
    return {"small": packed(small), "large": packed(numbers[small == OVERFLOW], "uint32")}


def _deflated(data: bytes | memoryview, kind: str, strategy: int) -> Json:
    deflater = zlib.compressobj(1, memLevel=9, strategy=strategy)
    return {
        "packed": base64.b64encode(deflater.compress(data) + deflater.flush()).decode(),
        "type": kind,
    }
