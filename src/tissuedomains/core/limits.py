"""Sizes above what any platform gives. A file that declares more is refused before it is read."""

from tissuedomains.core.errors import InputError
from tissuedomains.core.memory import BYTES_PER_STORED_VALUE, check_memory

LIMITS = {
    "spots": 50_000_000,
    "features": 5_000_000,
    "stored values": 5_000_000_000,
    "pixels": 500_000_000_000,
    "pixel values in one piece": 4_000_000_000,
    "channels": 1000,
}


def check_size(source: object, what: str, size: int) -> None:
    if size > LIMITS[what]:
        raise InputError(
            f"{source} declares {size:,} {what}, and the limit is {LIMITS[what]:,}. "
            "Check that the file is intact, or crop or tile it."
        )


def check_matrix(source: object, n_spots: int, n_features: int, n_values: int) -> None:
    for what, size in (("spots", n_spots), ("features", n_features), ("stored values", n_values)):
        check_size(source, what, size)
    check_memory(source, BYTES_PER_STORED_VALUE * n_values)
