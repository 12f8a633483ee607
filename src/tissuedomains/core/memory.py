"""Refusing a job that cannot fit in memory, before it starts."""

import sys
from contextlib import suppress

from tissuedomains.core.cgroups import control_groups
from tissuedomains.core.errors import InputError

# A little under the peaks of benchmarks/scaling.py, so that no job that fits is refused.
BYTES_PER_SPOT = 700
BYTES_PER_STORED_VALUE = 8
# No machine has less, so a smaller job need not ask.
SURE_TO_FIT = 2**27

COARSER_BINS = "Choose larger bins with --bin-size, crop the section, or use a larger machine."


def memory_limit() -> int:
    """Bytes that the machine, a container or `ulimit -v` allows this process."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for folder in control_groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text("ascii")))
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def check_memory(what: object, needed: int, remedy: str = COARSER_BINS) -> None:
    if needed > SURE_TO_FIT and needed > (limit := memory_limit()):
        raise InputError(
            f"{what} needs at least {needed / 2**30:,.1f} GiB of memory, and this process may "
            f"use {limit / 2**30:,.1f} GiB. {remedy}"
        )
