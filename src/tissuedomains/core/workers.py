"""Running one task for each section, here or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tissuedomains.core.errors import InputError, require_extra
from tissuedomains.core.parallel import own_threads

SECONDS_TO_CONNECT = 10
# More would only pile up results on the workers.
TASKS_IN_FLIGHT = 64


@dataclass(frozen=True)
class Workers:
    client: Any = None
    """A `distributed.Client`, or None for this process."""
    threads: int | None = None

    def map[Task, Result](
        self, work: Callable[[Task], Result], tasks: Sequence[Task]
    ) -> Iterator[Result]:
        """Yield the results in order. Dask repeats the tasks of a worker that dies."""
        if self.client is None:
            yield from map(work, tasks)
            return
        submitted = (self._submit(work, task) for task in tasks)
        waiting = deque(islice(submitted, TASKS_IN_FLIGHT))
        try:
            while waiting:
                yield waiting.popleft().result()
                waiting.extend(islice(submitted, 1))
        finally:
            self.client.cancel(list(waiting))

    def _submit[Task, Result](self, work: Callable[[Task], Result], task: Task) -> Any:
        return self.client.submit(_Job(work, task, self.threads).run, pure=False)


@dataclass(frozen=True)
class _Job:
    """Keeps Dask from looking inside the arguments."""

    work: Callable[[Any], Any]
    task: Any
    threads: int | None

    def run(self) -> Any:
        with own_threads(self.threads):
            return self.work(self.task)


@contextmanager
def connect(scheduler: Any, threads: int | None) -> Iterator[Workers]:
    """`scheduler` is an address, a client that stays open, or None."""
    if not isinstance(scheduler, str):
        yield Workers(scheduler, threads)
        return
    require_extra("dask", "--scheduler")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address."
        ) from error
    with client:
        yield Workers(client, threads)


def anchored(value: Any) -> Any:
    """A path, or each of several, made absolute, since a worker runs in another folder."""
    if isinstance(value, tuple):
        return tuple(map(anchored, value))
    is_path = isinstance(value, str | Path) and Path(value).expanduser().exists()
    return type(value)(Path(value).expanduser().absolute()) if is_path else value
