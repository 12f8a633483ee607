"""What a run prints. Progress and notes go to standard error, and the summary to output."""

import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from tissuedomains.core.errors import InputError
from tissuedomains.core.memory import COARSER_BINS
from tissuedomains.core.progress import Progress

SECONDS_BETWEEN_LOG_LINES = 5.0
RUNNERS_UP = 3


class ShownProgress(Progress):
    """One line that rewrites itself on a terminal, and an occasional line in a log."""

    def __init__(self) -> None:
        super().__init__()
        self._is_terminal = sys.stderr.isatty()
        self._shown, self._shown_at = "", 0.0

    def show(self, stage: str, done: int, total: int | None) -> None:
        pause = 0.1 if self._is_terminal else SECONDS_BETWEEN_LOG_LINES
        if total and time.monotonic() - self._shown_at < pause:
            return
        self._shown_at = time.monotonic()
        if not total and stage == self._shown:
            return
        self._shown = stage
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


@contextmanager
def reporting() -> Iterator[ShownProgress]:
    """Turn a failure that the user can act on into a message and exit status 1."""
    progress = ShownProgress()
    try:
        with progress.as_current():
            yield progress
        return
    except MemoryError:
        message = f"The job ran out of memory. {COARSER_BINS}"
    except OSError as error:
        message = f"{error}. Check the path, its permissions and the free disk space."
    except InputError as error:
        message = str(error)
    finally:
        progress.clear()
    print(f"Error: {message}", file=sys.stderr)
    raise typer.Exit(1)


def summary(record: Mapping[str, Any], folder: Path, progress: ShownProgress) -> None:
    progress.clear()
    used = [name for name, facts in record.get("modalities", {}).items() if facts["components"]]
    what = "regions" if record["command"] == "morphology" else "domains"
    source, samples = ", ".join(used or record["settings"]["model"]), record["samples"]
    lines = []
    for sample in samples:
        lines.append(
            f"{sample['sample']}: {sample['n_domains']} {what} in {sample['n_spots']:,} "
            f"{'simulated ' * record['simulated']}spots, from {source}."
        )
        is_last = sample is samples[-1] or record["settings"].get("pooling") == "separate"
        if (
            (scores := sample.get("count_scores"))
            and is_last
            and not {"recut_from", "guided"} & {*record}
        ):
            lines.append(_runners_up(scores, str(sample["n_domains"])))
        if sample["scores"]:
            lines.append(_agreement(sample["scores"]))
    if size := record.get("domain_size"):
        chosen = " (chosen from the data; --domain-size changes it)" * size["chosen"]
        lines.append(f"Domain size: {float(f'{size["size"]:.3g}'):,g} {size['unit']}{chosen}.")
    if guided := record.get("guided"):
        lines.append(_guidance(guided, record["n_domains"]))
    if len(samples) > 1 and record["scores"]:
        lines.append("Together: " + _agreement(record["scores"]))
    if prediction := record.get("gene_prediction"):
        lines.append(
            f"Gene prediction ({prediction['validation']}): mean r "
            f"{prediction['r_morphology']:.2f}, against {prediction['r_colour']:.2f} from colour."
        )
    print(*lines, f"Results are in {folder}", sep="\n")


def _runners_up(scores: Mapping[str, float], chosen: str) -> str:
    others = sorted(scores.keys() - {chosen}, key=lambda count: -scores[count])[:RUNNERS_UP]
    listed = ", ".join(f"{count} ({scores[count]:.2f})" for count in others) or "none"
    own = f" (score {scores[chosen]:.2f})" if chosen in scores else ""
    return f"The data chose {chosen}{own}. Runners-up: {listed}."


def _guidance(guided: Mapping[str, Any], n_domains: int) -> str:
    by = [f"{guided['n_marks']:,} marked spots"] * bool(guided.get("n_marks"))
    by += ["marker genes"] * bool(guided.get("markers"))
    line = f"Guided by {' and '.join(by)}."
    if (accuracy := guided.get("accuracy")) is not None:
        line += f" Strokes left out in turn were {accuracy:.0%} right."
    if (unnamed := n_domains - len(guided.get("names", range(n_domains)))) > 0:
        line += f" Domains that resemble no name keep their numbers: {unnamed}."
    return line


def _agreement(scores: Mapping[str, float]) -> str:
    return "ARI {ari:.3f}, NMI {nmi:.3f}, on {n_spots:,} annotated spots.".format(**scores)
