"""Every edit on disk as it is made, so that a crash or a closed tab loses none."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import platformdirs
from filelock import FileLock, Timeout

from tissuedomains.core.errors import InputError
from tissuedomains.outputs.report.packing import Json
from tissuedomains.outputs.tables import write_csv

EDITS = "edits"


class Journal:
    """A line for each step, in a folder named by the result's fingerprint.

    It is made at the first edit, beside the result or else among the user's own data.
    """

    def __init__(self, beside: Path, fingerprint: str) -> None:
        own = beside / EDITS / fingerprint
        spare = platformdirs.user_data_path("tissuedomains") / EDITS / fingerprint
        nearest = next(path for path in (own, own.parent, beside) if path.exists())
        self.folder = own if os.access(nearest, os.W_OK) else spare
        self._path, self._length = self.folder / "steps.jsonl", 0
        self._lock = FileLock(self.folder / "lock", blocking=False, thread_local=False)

    def steps(self) -> Iterator[Json]:
        """A crash can cut the last line short. That step was never confirmed, and is dropped."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if line.endswith(b"\n"):
                    try:
                        yield json.loads(line)
                    except ValueError:
                        raise InputError(
                            f"Line {number} of {self._path} is damaged. Move that folder away to "
                            "start again: refine takes the marks.csv in it."
                        ) from None
                    self._length += len(line)

    def append(self, step: Json) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        line = json.dumps(step, separators=(",", ":")).encode() + b"\n"
        try:
            if not self._lock.is_locked:
                self._lock.acquire()
        except Timeout:
            raise InputError("Another viewer is editing this result. Use that one.") from None
        with self._path.open("a+b") as file:
            file.seek(self._length)
            if b"\n" in file.read():
                raise InputError("Another viewer has edited this result. Start this one again.")
            file.truncate(self._length)
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
        self._length += len(line)

    def write_marks(self, table: pd.DataFrame) -> None:
        """The present marks, as `refine` takes them."""
        write_csv(table, draft := self.folder / "marks.part")
        draft.replace(self.folder / "marks.csv")

    def close(self) -> None:
        self._lock.release()
