"""What a run prints. Progress and notes go to standard error, and the summary to output."""

import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tissuedomains.core.progress import Progress

SECONDS_BETWEEN_LOG_LINES = 5.0
RUNNERS_UP = 3


class ShownProgress(Progress):
    """One line that rewrites itself on a terminal, and an occasional line in a log."""

    def __init__(self) -> None:
        super().__init__()
        self._is_terminal = sys.stderr.isatty()
        self._shown_at = 0.0

    def show(self, stage: str, done: int, total: int | None) -> None:
        pause = 0.1 if self._is_terminal else SECONDS_BETWEEN_LOG_LINES
        if total and time.monotonic() - self._shown_at < pause:
            return
        self._shown_at = time.monotonic()
        self.clear()
        line = f"{stage}: {done / total:.0%}" if total else f"{stage}..."
        print(line, end="" if self._is_terminal else "\n", file=sys.stderr, flush=True)

    def note(self, message: str) -> None:
        super().note(message)
        self.clear()
        print(f"Note: {message}", file=sys.stderr)

    def clear(self) -> None:
        if self._is_terminal:
            print("\r" + " " * 60 + "\r", end="", file=sys.stderr, flush=True)


def summary(record: Mapping[str, Any], folder: Path) -> str:
    used = [name for name, facts in record["modalities"].items() if facts["components"]]
    lines = [
        f"{record['n_domains']} domains in {record['n_spots']:,} "
        f"{'simulated ' * record['simulated']}spots, from {', '.join(used)}."
    ]
    if (scores := record.get("count_scores")) and "recut_from" not in record:
        best, *others = sorted(scores, key=scores.get, reverse=True)[: 1 + RUNNERS_UP]
        runners_up = ", ".join(f"{count} ({scores[count]:.2f})" for count in others) or "none"
        lines.append(f"The data chose {best} (score {scores[best]:.2f}). Runners-up: {runners_up}.")
    if scores := record["scores"]:
        lines.append(
            f"ARI {scores['ari']:.3f}, NMI {scores['nmi']:.3f}, on {scores['n_spots']:,} annotated spots."
        )
    return "\n".join([*lines, f"Results are in {folder}"])
