"""The edits of sections that share their domains: each step, undo and redo."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import RLock

import numpy as np
import pandas as pd

from tissuedomains.cohort.section import Section
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.settings import MAX_DOMAINS
from tissuedomains.outputs.report.levels import fingerprint
from tissuedomains.outputs.report.packing import Json
from tissuedomains.plotting.colours import colours_of
from tissuedomains.viewer.journal import Journal
from tissuedomains.viewer.outcomes import Outcomes, joined
from tissuedomains.viewer.versions import Outcome, Version, categorical, renamed

UNDO_STEPS = 100


@dataclass(frozen=True)
class History:
    past: tuple[Version, ...]
    """The last is the present."""
    future: tuple[Version, ...] = ()


class Editor:
    """Rows are those of the sections, one after another."""

    def __init__(self, sections: Sequence[Section], key: ResultKeys, folder: Path) -> None:
        self.sections, self._key = sections, key
        self.starts = np.cumsum([0, *(one.adata.n_obs for one in sections)])
        self.outcomes, self.lock = Outcomes(sections, key), RLock()
        self._journal = Journal(folder, fingerprint(sections, key))
        unmarked = (pd.Series(None, one.adata.obs_names, "category") for one in sections)
        marks = [
            one.adata.obs.get(key.marks, none) for one, none in zip(sections, unmarked, strict=True)
        ]
        colours = colours_of([one.adata for one in sections], key.label)
        self.history = History((Version(joined(marks), self.outcomes.unguided, colours),))
        for step in self._journal.steps():
            # Another release may cut the tissue otherwise. That must not cost the later marks.
            with suppress(InputError), own_threads():
                self.history = self._after(step)

    @property
    def version(self) -> Version:
        return self.history.past[-1]

    def present(self) -> tuple[History, Outcome]:
        with self.lock, own_threads():
            return self.history, self.outcomes.of(self.version)

    def apply(self, step: Json) -> None:
        """Nothing changes unless the step both works and is on disk."""
        with self.lock, own_threads():
            history = self._after(step)
            self.outcomes.of(history.past[-1])
            self._journal.append(step)
            self.history = history

    def warm_up(self) -> None:
        """Get ready for the first stroke while the user is still looking."""
        with self.lock, own_threads(), suppress(InputError):
            self.outcomes.unguided()

    def _after(self, step: Json) -> History:
        (*earlier, now), future = self.history.past, self.history.future
        match step["kind"]:
            case "undo":
                return History(tuple(earlier), (now, *future)) if earlier else self.history
            case "redo":
                return History((*earlier, now, *future[:1]), future[1:])
            case "count":
                start = now.before_counting
                kept = earlier if start is not now and earlier else [*earlier, start]
                versions = [*kept, *self._counted(start, step)]
            case "mark":
                versions = [*earlier, now, self._marked(now, step)]
            case "rename":
                versions = [*earlier, now, self._renamed(now, step)]
            case _:
                self._require(now, step["domain"])
                versions = [*earlier, now, self._regrouped(now, step, {})]
        return History(tuple(versions[-UNDO_STEPS:]))

    def _marked(self, now: Version, step: Json) -> Version:
        name, names = step["domain"], now.marks.categories.tolist()
        if name is not None and name not in names:
            if len(names) >= MAX_DOMAINS:
                raise InputError(f"Marks can have at most {MAX_DOMAINS} names.")
            names.append(name)
        codes = now.marks.codes.astype(np.int16)
        codes[step["rows"]] = -1 if name is None else names.index(name)
        return Version(categorical(codes, names), now.base, now.colours_of(names), {"kind": "mark"})

    def _renamed(self, now: Version, step: Json) -> Version:
        old, new = step["domain"], step["name"].strip()
        names = self._require(now, old)
        colours = now.colours_of(names)
        if new not in names:
            colours = {
                new if name == old else name: colours[name] for name in colours if name != new
            }
        return Version(
            renamed(now.marks, old, new),
            lambda: renamed(now.base(), old, new),
            colours,
            step | {"name": new},
            now,
        )

    def _counted(self, start: Version, step: Json) -> list[Version]:
        if (found := self.outcomes.level(start, step["count"])) is None:
            raise InputError(f"This tissue cannot be divided into {step['count']}.")
        if found[1]["found"]:
            return []
        colours = {domain["id"]: domain["colour"] for domain in found[1]["domains"]}
        return [self._regrouped(start, step, colours)]

    def _regrouped(self, now: Version, step: Json, colours: dict[str, str]) -> Version:
        """The new domains become the base, and each marked spot's mark follows it into them."""
        version = Version(now.marks, now.base, colours or now.colours, step, now)
        labels = self.outcomes.of(version).labels
        marks = categorical(np.where(now.marks.codes < 0, -1, labels.codes), labels.categories)
        return replace(
            version,
            marks=marks,
            base=lambda: labels,
            colours=version.colours_of(labels.categories),
        )

    def _require(self, now: Version, name: str) -> list[str]:
        if name not in (names := self.outcomes.of(now).labels.categories.tolist()):
            raise InputError(f"There is no {self._key.label} {name!r} any more. Reload the page.")
        return names

    def marks_table(self) -> pd.DataFrame:
        marks = self.version.marks
        tables = []
        for section, start in zip(self.sections, self.starts, strict=False):
            own = marks[start : start + section.adata.n_obs]
            rows = np.flatnonzero(own.codes >= 0)
            columns = {"barcode": section.adata.obs_names[rows], "domain": own[rows]}
            tables.append(pd.DataFrame(columns | {"sample": section.name}))
        return pd.concat(tables).iloc[:, : 2 + (len(tables) > 1)]

    def write_marks(self) -> None:
        with self.lock:
            self._journal.write_marks(self.marks_table())

    def close(self) -> None:
        self._journal.close()
