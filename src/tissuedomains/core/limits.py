"""Sizes above what any platform gives. A file that declares more is refused before it is read."""

from tissuedomains.core.errors import InputError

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
