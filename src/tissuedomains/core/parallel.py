"""Independent NumPy tasks on all the cores that the process may use."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from tissuedomains.core.cgroups import control_groups

# The tasks are short, so further threads only queue for the interpreter lock.
MAX_THREADS = 8
SCHEDULER_LIMITS = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC", "OMP_NUM_THREADS")

_asked: ContextVar[int | None] = ContextVar("threads", default=None)


def n_cores() -> int:
    """What the user asked for, or else what the machine, container and scheduler allow."""
    if asked := _asked.get():
        return asked
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    stated = [int(text) for name in SCHEDULER_LIMITS if (text := os.getenv(name, "")).isdecimal()]
    return max(min(usable or 1, *stated, *_cpu_quotas(), 1 << 30), 1)


def n_threads() -> int:
    return _asked.get() or min(n_cores(), MAX_THREADS)


@cache
def _cpu_quotas() -> list[int]:
    quotas = []
    for folder in control_groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                text = " ".join(Path(folder, name).read_text("ascii") for name in names)
                quota, period = map(int, text.split())
                quotas += [math.ceil(quota / period)] * (quota > 0)
    return quotas


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def own_threads(count: int | None = None) -> Iterator[None]:
    """Use at most `count` threads, and one for BLAS: its pool slows thin products."""
    token = _asked.set(count or _asked.get())
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _asked.reset(token)


def thread_map[Task, Result](
    work: Callable[[Task], Result], tasks: Iterable[Task]
) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order. A task starts no threads of its own."""
    tasks, count = list(tasks), n_threads()
    if min(len(tasks), count) <= 1:
        yield from map(work, tasks)
        return
    with ThreadPoolExecutor(count, initializer=_asked.set, initargs=(1,)) as pool:
        yield from pool.map(work, tasks)


def spans(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Each purpose has its own draws, so that adding a modality does not move the others'."""
    return np.random.default_rng([seed, *purpose.encode()])
