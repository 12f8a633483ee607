"""Stage timing, progress and notes about what a run decided."""

import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path


class Progress:
    """Records a run silently. A subclass shows it by overriding `show`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.notes: list[str] = []
        self._stage = ""

    @contextmanager
    def stage(self, name: str, detail: str = "") -> Iterator[None]:
        self._stage = name + detail
        self.show(self._stage, 0, None)
        start = time.perf_counter()
        with self.as_current():
            yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - start

    @contextmanager
    def as_current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def track[Item](self, items: Iterable[Item], total: int) -> Iterator[Item]:
        for done, item in enumerate(items, start=1):
            yield item
            self.show(self._stage, done, total)

    def note(self, message: str) -> None:
        """Record a decision about the input that the user should know of."""
        self.notes.append(message)

    def show(self, stage: str, done: int, total: int | None) -> None:
        """Called when a stage starts and after each of its steps."""


class Note(UserWarning):
    """Something that a run decided about the input, and that its user should know."""


class WarningProgress(Progress):
    """What a Python caller gets by default: each note is a warning that points at their call."""

    def note(self, message: str) -> None:
        super().note(message)
        warnings.warn(message, Note, skip_file_prefixes=(str(Path(__file__).parents[1]),))


_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


def current() -> Progress:
    """That of the command or the stage which is running, for code that is handed none."""
    return _current.get() or WarningProgress()
