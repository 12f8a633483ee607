"""The files that every command writes: labels, AnnData and the record of the run."""

import json
import platform
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.analysis.agreement import score
from tissuedomains.api.results import whole
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import shallow
from tissuedomains.core import keys
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import OPTIONS
from tissuedomains.core.version import __version__
from tissuedomains.methods.model_file import MODEL_FILE
from tissuedomains.outputs import kept
from tissuedomains.outputs.folder import RECORD, files_in
from tissuedomains.outputs.hdf5 import write_h5ad
from tissuedomains.outputs.request import Request
from tissuedomains.outputs.tables import DIGITS, label_table, write_csv
from tissuedomains.readers import spots
from tissuedomains.readers.pictures import keep_picture

# 1 had every file side by side.
FOLDER_FORMAT = 2
RESULT = keys.RESULT_FILE
TABLES, FIGURES, EXPORTS, SAMPLES = "tables", "figures", "exports", "samples"
LIBRARIES = ("numpy", "scipy", "pandas", "anndata", "torch", "timm", "tifffile")
OF_ONE_SAMPLE = ("image", "modality_shares", "count_scores", "microns_per_unit", "left_out")
NOT_RECORDED = (
    "sample",
    "factor_matrix",
    "factor_genes",
    "preview",
    "pictures",
    "names",
    "sizes",
    "format_version",
    kept.SIGNATURES,
    kept.GRADIENTS,
    kept.CELL_TYPES,
)


@dataclass(frozen=True)
class Run:
    task: str
    folder: Path
    key: keys.ResultKeys
    samples: Sequence[Section]
    request: Request
    set_aside: Sequence[Section] = ()
    """Those without a label. They have rows among the labels, and no other output."""
    figures_only: bool = False

    @property
    def record(self) -> dict[str, Any]:
        return self.samples[0].adata.uns[self.key.label]

    @property
    def is_simulated(self) -> bool:
        return any(one.adata.uns.get(keys.SIMULATED) for one in self.samples)

    @property
    def is_joint(self) -> bool:
        """Whether a label means the same in every sample."""
        return len(self.samples) == 1 or self.record["settings"].get("pooling") != "separate"

    @property
    def has_sample_figures(self) -> bool:
        return len(self.samples) == 1 or self.request.sample_figures or not self.is_joint

    def wants(self, *plots: str) -> bool:
        return any(name in self.request.plots for name in plots)

    def path(self, name: str, sample: Section | None = None, inside: str = EXPORTS) -> Path:
        """Where a file goes. With several samples, each has a folder like that of a lone one."""
        folder = self.folder
        if sample is not None and (count := len(self.samples)) > 1:
            number = [one.name for one in self.samples].index(sample.name) + 1
            safe = re.sub(r"[^\w-]+", "_", sample.name)[:40]
            folder /= f"{SAMPLES}/{number:0{len(str(count))}}-{safe}"
        if name not in (*main_files(self.key.label), MODEL_FILE) and not self.figures_only:
            folder /= inside
        folder.mkdir(parents=True, exist_ok=True)
        return folder / name

    def write_table(self, table: pd.DataFrame, name: str, sample: Section | None = None) -> None:
        write_csv(table, self.path(f"{name}.csv", sample, TABLES), DIGITS)

    def whole(self, sample: Section) -> Section:
        """With its counts, and a small copy of its scan."""
        label, colours = self.key.label, f"{self.key.label}_colors"
        adata = (found := whole(sample, self.key)).adata
        adata.uns[colours], record = sample.adata.uns[colours], adata.uns[label]
        if "image" in sample.inputs and "preview" not in record.get("image", {"preview": None}):
            adata.uns[label] = record | {"image": dict(record["image"])}
            keep_picture(adata, sample.inputs["image"], label)
        return found

    def reference(self, sample: Section) -> pd.Series | None:
        """The annotation to score against. A spot that was marked says nothing of the fit."""
        if sample.reference is None or self.key.marks not in sample.adata.obs:
            return sample.reference
        unmarked = sample.reference.mask(sample.adata.obs[self.key.marks].notna().to_numpy())
        return unmarked if unmarked.count() else None

    def scores(self, sample: Section) -> dict[str, float]:
        reference = self.reference(sample)
        return {} if reference is None else score(sample.adata.obs[self.key.label], reference)


def main_files(label: str) -> list[str]:
    """The first two are those of a run with labels only."""
    return [RECORD, f"{label}s.csv", RESULT, "report.html"]


def write_labels(run: Run) -> None:
    tables = [label_table(one.adata, one.name, run.key) for one in [*run.samples, *run.set_aside]]
    table = tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
    write_csv(table, run.path(f"{run.key.label}s.csv"))
    _write_marks(run)


def _write_marks(run: Run) -> None:
    """Those that guided the result, and the spots to mark next. `refine` takes both files."""
    key, marks, suggested = run.key, [], []
    for sample in run.samples:
        obs, name = sample.adata.obs, {"sample": sample.name} if len(run.samples) > 1 else {}
        if key.marks in obs:
            own = obs[key.marks].dropna()
            marks.append(pd.DataFrame({"barcode": own.index, **name, "domain": own.array}))
        if key.suggested in obs:
            rows = np.flatnonzero(obs[key.suggested].notna())
            x, y = spots.coordinates(sample.adata)[rows, :2].T
            about = {
                "barcode": obs.index[rows],
                **name,
                "x": x,
                "y": y,
                "domain": obs[key.label].array[rows],
            }
            suggested.append(pd.DataFrame(about, obs[key.suggested].array[rows]))
    if sum(map(len, marks)):
        write_csv(pd.concat(marks), run.path("marks.csv", None, TABLES))
    if sum(map(len, suggested)):
        write_csv(pd.concat(suggested).sort_index(), run.path("suggested_marks.csv", None, TABLES))


def write_anndata(run: Run, sample: Section) -> None:
    adata, label = shallow(sample.adata), run.key.label
    if sample.reference is not None:
        adata.obs[run.key.annotation] = sample.reference
    # The model has a file of its own.
    record = {name: one for name, one in adata.uns[label].items() if name != keys.MODEL}
    adata.uns[label] = record | {"sample": sample.name}
    write_h5ad(adata, run.path(RESULT, sample))


def write_record(
    run: Run, progress: Progress, extra: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Write `run.json`, last of all, and return what it holds."""
    first = _recordable({name: one for name, one in run.record.items() if name != keys.MODEL})
    record = {
        "format_version": FOLDER_FORMAT,
        "command": "predict" if first.get("predicted") else run.task,
        "versions": versions(),
        "inputs": [{"sample": one.name, **one.inputs} for one in run.samples],
        "simulated": run.is_simulated,
        "settings": dict.fromkeys(["n_domains", *OPTIONS[run.task]]) | first.pop("settings"),
        "n_spots": sum(one.adata.n_obs for one in run.samples),
        **{name: value for name, value in first.items() if name not in OF_ONE_SAMPLE},
        "notes": list(dict.fromkeys([*first["notes"], *progress.notes])),
        "samples": [_about(run, one) for one in run.samples],
        "scores": _pooled_scores(run),
        **(extra or {}),
    }
    return seal(run.folder, record, progress)


def versions() -> dict[str, str]:
    own = {"tissuedomains": __version__, "python": platform.python_version()}
    return own | {name: metadata.version(name) for name in LIBRARIES if name in sys.modules}


def seal(folder: Path, record: Mapping[str, Any], progress: Progress) -> dict[str, Any]:
    """Write the record with the list of files, which makes the folder a whole result."""
    seconds = {stage: round(seconds, 3) for stage, seconds in progress.seconds.items()}
    files = files_in(folder)
    text = json.dumps({**record, "seconds": seconds, "files": files}, indent=2, default=_plain)
    (folder / RECORD).write_text(text + "\n", encoding="utf-8")
    return json.loads(text)


def _about(run: Run, sample: Section) -> dict[str, Any]:
    found, scores = _recordable(sample.adata.uns[run.key.label]), run.scores(sample)
    reasons = sample.adata.obs.get(run.key.left_out)
    found["left_out"] = {} if reasons is None else reasons.value_counts().to_dict()
    about = {"sample": sample.name, "n_spots": sample.adata.n_obs, "n_domains": found["n_domains"]}
    if run.key.marks in sample.adata.obs:
        about["n_marked"] = int(sample.adata.obs[run.key.marks].count())
    return (
        about | {name: found[name] for name in OF_ONE_SAMPLE if name in found} | {"scores": scores}
    )


def _pooled_scores(run: Run) -> dict[str, float]:
    """All the annotated spots scored together, where a label means the same in every sample."""
    label, scored = run.key.label, [one for one in run.samples if run.reference(one) is not None]
    if not scored or (not run.is_joint and len(scored) > 1):
        return {}
    found = pd.concat([one.adata.obs[label] for one in scored], ignore_index=True)
    return score(found, pd.concat([run.reference(one) for one in scored], ignore_index=True))


def _recordable(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _recordable(value) if isinstance(value, Mapping) else value
        for name, value in record.items()
        if name not in NOT_RECORDED
    }


def _plain(value: Any) -> Any:
    is_table = isinstance(value, pd.DataFrame)
    return value.round(4).to_dict("index") if is_table else value.tolist()
