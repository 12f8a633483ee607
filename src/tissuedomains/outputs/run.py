"""The files that every command writes: labels, AnnData and the record of the run."""

import json
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from tissuedomains.analysis.agreement import score
from tissuedomains.cohort.section import Section
from tissuedomains.core import keys
from tissuedomains.core.cache import Cache
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import OPTIONS
from tissuedomains.core.version import __version__
from tissuedomains.outputs.folder import RECORD
from tissuedomains.outputs.hdf5 import write_h5ad
from tissuedomains.outputs.tables import label_table, write_csv

RESULT = keys.RESULT_FILE
Sample = Section
LIBRARIES = ("numpy", "scipy", "pandas", "anndata", "torch", "timm", "tifffile")
OF_ONE_SAMPLE = ("image", "modality_shares", "count_scores", "microns_per_unit", "left_out")
NOT_RECORDED = ("sample", "factor_matrix", "factor_genes", "preview", "names", "sizes", keys.MODEL)


@dataclass(frozen=True)
class Run:
    task: str
    folder: Path
    key: keys.ResultKeys
    samples: Sequence[Section]
    figure_formats: Sequence[str] = ("png",)
    umap: bool = False
    cache: Cache = field(default_factory=lambda: Cache(None))
    set_aside: Sequence[Section] = ()
    """Those without a label. They have rows among the labels, and no other output."""

    @property
    def is_simulated(self) -> bool:
        return any(one.adata.uns.get(keys.SIMULATED) for one in self.samples)

    @property
    def is_joint(self) -> bool:
        """Whether a label means the same in every sample."""
        return self.samples[0].adata.uns[self.key.label]["settings"].get("pooling") != "separate"

    def path(self, name: str, sample: Section | None = None) -> Path:
        """With several samples, one's own file gets its name, made safe for a file."""
        if sample is None or len(self.samples) == 1:
            return self.folder / name
        number = next(i for i, one in enumerate(self.samples, start=1) if one.name == sample.name)
        safe = re.sub(r"[^\w-]+", "_", sample.name)[:40]
        return self.folder / f"{Path(name).stem}-{number}-{safe}{Path(name).suffix}"

    def save(self, draw: Callable[..., Any], name: str, sample: Section | None = None) -> None:
        """Draw a figure once, and save it in each format."""
        from tissuedomains.plotting.canvas import finish

        first, *others = (self.path(f"{name}.{ending}", sample) for ending in self.figure_formats)
        figure = draw(save=first)
        figure.set_layout_engine("none")
        for path in others:
            finish(figure, path)


def main_files(label: str, labels_only: bool) -> list[str]:
    return [RECORD, f"{label}s.csv", *([] if labels_only else [RESULT, "report.html"])]


def write_labels(run: Run) -> None:
    tables = [label_table(one.adata, one.name, run.key) for one in [*run.samples, *run.set_aside]]
    table = tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
    write_csv(table, run.path(f"{run.key.label}s.csv"))


def write_anndata(run: Run, sample: Section) -> None:
    adata = sample.adata
    adata.uns[run.key.label]["sample"] = sample.name
    if sample.reference is not None:
        adata.obs[run.key.annotation] = sample.reference
    # The model has a file of its own.
    record = adata.uns[run.key.label]
    adata.uns[run.key.label] = {name: one for name, one in record.items() if name != keys.MODEL}
    write_h5ad(adata, run.path(RESULT, sample))
    adata.uns[run.key.label] = record


def write_record(
    run: Run, progress: Progress, extra: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Write `run.json`, last of all, and return what it holds."""
    label, first = run.key.label, _recordable(run.samples[0].adata.uns[run.key.label])
    record = {
        "format_version": first.pop("format_version"),
        "command": "predict" if first.get("predicted") else run.task,
        "versions": versions(),
        "inputs": [{"sample": one.name, **one.inputs} for one in run.samples],
        "simulated": run.is_simulated,
        "settings": dict.fromkeys(["n_domains", *OPTIONS[run.task]]) | first.pop("settings"),
        "n_spots": sum(one.adata.n_obs for one in run.samples),
        **{name: value for name, value in first.items() if name not in OF_ONE_SAMPLE},
        "notes": list(dict.fromkeys([*first["notes"], *progress.notes])),
        "samples": [_about(one, label) for one in run.samples],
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
    files = sorted(path.name for path in folder.iterdir())
    text = json.dumps({**record, "seconds": seconds, "files": files}, indent=2, default=_plain)
    (folder / RECORD).write_text(text + "\n", encoding="utf-8")
    return json.loads(text)


def _about(sample: Section, label: str) -> dict[str, Any]:
    found = _recordable(sample.adata.uns[label])
    scores = {} if sample.reference is None else score(sample.adata.obs[label], sample.reference)
    reasons = sample.adata.obs.get(keys.ResultKeys(label).left_out)
    found["left_out"] = {} if reasons is None else reasons.value_counts().to_dict()
    about = {"sample": sample.name, "n_spots": sample.adata.n_obs, "n_domains": found["n_domains"]}
    return (
        about | {name: found[name] for name in OF_ONE_SAMPLE if name in found} | {"scores": scores}
    )


def _pooled_scores(run: Run) -> dict[str, float]:
    """All the annotated spots scored together, where a label means the same in every sample."""
    label, scored = run.key.label, [one for one in run.samples if one.reference is not None]
    if not scored or (not run.is_joint and len(scored) > 1):
        return {}
    found = pd.concat([one.adata.obs[label] for one in scored], ignore_index=True)
    return score(found, pd.concat([one.reference for one in scored], ignore_index=True))


def _recordable(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _recordable(value) if isinstance(value, Mapping) else value
        for name, value in record.items()
        if name not in NOT_RECORDED
    }


def _plain(value: Any) -> Any:
    is_table = isinstance(value, pd.DataFrame)
    return value.round(4).to_dict("index") if is_table else value.tolist()
