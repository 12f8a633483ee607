"""Independent NumPy tasks on all the cores that the process may use."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

# The tasks are short, so further threads only queue for the interpreter lock.
MAX_THREADS = 8


def n_threads() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_THREADS)


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[object]:
    """Keep BLAS on one thread: its pool slows thin products and competes with ours."""
    return _controller().limit(limits=1, user_api="blas")


def thread_map(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order."""
    with ThreadPoolExecutor(n_threads()) as pool:
        yield from pool.map(work, tasks)
