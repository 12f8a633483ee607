"""An opened result, and the answer to each thing that the page asks of it."""

import os
import re
from contextlib import AbstractContextManager
from functools import lru_cache
from itertools import count
from pathlib import Path
from threading import Lock

import numpy as np

from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.report.identity import spare_colours
from tissuedomains.outputs.report.levels import count_range
from tissuedomains.outputs.report.packing import Json, packed_codes, packed_shares
from tissuedomains.outputs.report.template import render
from tissuedomains.outputs.results import write_results
from tissuedomains.outputs.stored import read_results, result_key
from tissuedomains.readers import spots
from tissuedomains.viewer.editor import Editor
from tissuedomains.viewer.figure import drawn
from tissuedomains.viewer.opened import Opened
from tissuedomains.viewer.requests import FigureRequest, SaveRequest, item
from tissuedomains.viewer.versions import Outcome, Version

FOLDER_NAME = re.compile(r'[^./\\:*?"<>|][^/\\:*?"<>|]*')


class FolderExists(InputError):
    """The page may ask whether to replace it."""


class Workspace(AbstractContextManager["Workspace"]):
    """Sections go by their position. The counts of two are in memory at a time."""

    def __init__(self, source: Path) -> None:
        self.sections = read_results(source)
        self._key = key = ResultKeys(result_key(self.sections))
        self._source = source.resolve()
        self._folder = self._source if source.is_dir() else self._source.parent
        settings = self.sections[0].adata.uns[key.label]["settings"]
        everyone = list(range(len(self.sections)))
        is_joint = settings.get("pooling") != "separate"
        self._fits = [everyone] if is_joint else [[index] for index in everyone]
        self._editors = [
            Editor([self.sections[index] for index in fit], key, self._folder) for fit in self._fits
        ]
        self._opened = lru_cache(2)(lambda index: Opened(self.sections[index], key))
        self._details = lru_cache(4)(self._describe)
        # Matplotlib's settings are global, so one thing is drawn at a time.
        self._opening, self._describing, self._drawing = Lock(), Lock(), Lock()

    def __exit__(self, *_: object) -> None:
        for editor in self._editors:
            editor.close()
        self._opened.cache_clear()

    def opened(self, index: int) -> Opened:
        with self._opening:
            opened = self._opened(index)
            opened.contents.layout  # noqa: B018  Made once, under the lock.
            return opened

    def editor(self, index: int) -> Editor:
        return self._editors[index if len(self._editors) > 1 else 0]

    def _fit(self, index: int) -> list[int]:
        return self._fits[index if len(self._fits) > 1 else 0]

    def _rows(self, index: int) -> slice:
        position = self._fit(index).index(index)
        return slice(*self.editor(index).starts[position : position + 2])

    def _own(self, index: int, outcome: Outcome) -> Outcome:
        rows = self._rows(index)
        return Outcome(outcome.labels[rows], outcome.confidence[rows])

    def page(self) -> str:
        contents, place = self.opened(0).contents, self._saving_place()
        stem = f"{self._source.stem if self._source.is_file() else self._source.name}-edited"
        names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
        return render(
            self.sections,
            self._key,
            {"live": True, "spot": "cell" if contents.layout.is_cells else "spot"},
            has_markers=bool(contents.pools),
            new_folder=next(name for name in names if not (place / name).exists()),
            saving_place=place,
        )

    def labelling(self, index: int) -> Json:
        editor, shown = self.editor(index), self.opened(index).contents.layout.shown
        history, outcome = editor.present()
        version, names = history.past[-1], outcome.labels.categories.tolist()
        colours, own = version.colours_of(names), self._own(index, outcome)
        with editor.lock:
            counts = count_range(len(editor.outcomes.of(version.before_counting).labels.categories))
        parts = np.split(outcome.labels.codes.astype(int) + 1, editor.starts[1:-1])
        return {
            "domains": [{"id": name, "name": name, "colour": colours[name]} for name in names],
            "nextColour": next(spare_colours(colours)),
            "labels": packed_codes(own.labels.codes[shown]),
            "marks": packed_codes(
                version.marks[self._rows(index)].set_categories(names).codes[shown]
            ),
            "nMarks": version.n_marks,
            "confidence": packed_shares(own.confidence[shown], 100),
            "sections": self._fit(index),
            "sizes": [np.bincount(part, minlength=len(names) + 1)[1:].tolist() for part in parts],
            "count": len(names),
            "range": [counts[0], counts[-1]],
            "isAsFound": version.kind == "found",
            "canUndo": len(history.past) > 1,
            "canRedo": bool(history.future),
        }

    def details(self, index: int) -> Json:
        with self._describing, own_threads():
            return self._details(index, self.editor(index).version)

    def _describe(self, index: int, version: Version) -> Json:
        editor = self.editor(index)
        with editor.lock:
            own = self._own(index, editor.outcomes.of(version))
            update = editor.outcomes.update(version) if version.kind == "mark" else None
        is_marked = version.marks.codes[self._rows(index)] >= 0
        details = self.opened(index).details(own.labels, own.confidence, is_marked)
        if update and update.accuracy is not None:
            details["accuracy"] = {"share": float(update.accuracy), "strokes": int(update.n_tested)}
        return details

    def suggestions(self, index: int) -> list[Json]:
        """The page numbers a section's spots without those that have no coordinates."""
        editor = self.editor(index)
        with editor.lock, own_threads():
            rows = editor.outcomes.update(editor.version).suggestions
        owners = np.searchsorted(editor.starts, rows, "right") - 1
        found = []
        for owner, row in zip(owners, rows - editor.starts[owners], strict=True):
            before = spots.coordinates(editor.sections[owner].adata)[:row, :2]
            spot = int(np.isfinite(before).all(axis=1).sum())
            found.append({"section": self._fit(index)[owner], "spot": spot})
        return found

    def edit(self, index: int, step: Json) -> None:
        if step["kind"] == "mark":
            shown, marked = self.opened(index).contents.layout.shown, step.pop("spots")
            item(shown, min(marked)), item(shown, max(marked))
            step["rows"] = (shown[marked] + self._rows(index).start).tolist()
        self.editor(index).apply(step)

    def figure(self, index: int, request: FigureRequest) -> bytes:
        history, outcome = self.editor(index).present()
        colours = history.past[-1].colours_of(outcome.labels.categories)
        with self._drawing:
            return drawn(self.opened(index), self._own(index, outcome), colours, request)

    def _saving_place(self) -> Path:
        beside = self._source.parent
        return beside if os.access(beside, os.W_OK) else Path.cwd()

    def save(self, request: SaveRequest) -> Path:
        if not FOLDER_NAME.fullmatch(request.name):
            raise InputError("Give the new folder a plain name, without slashes or a leading dot.")
        target = self._saving_place() / request.name
        if target.exists() and target.samefile(self._folder):
            raise InputError("That is the original, which is never replaced. Choose another name.")
        if target.is_dir() and any(target.iterdir()) and not request.replace:
            raise FolderExists(f"{target} exists. Choose another name, or replace its results.")
        sections = []
        for editor in self._editors:
            with editor.lock, own_threads():
                sections += editor.outcomes.coloured(editor.version)
        with self._drawing:
            write_results(
                sections,
                target,
                key=self._key.label,
                overwrite=request.replace,
                progress=Progress(),
            )
        return target
