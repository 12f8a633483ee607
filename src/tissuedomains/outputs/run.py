"""The files of one run."""

import json
import platform
import sys
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

import anndata
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.agreement import score
from tissuedomains.core import keys
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.core.version import __version__
from tissuedomains.outputs.folder import RECORD
from tissuedomains.outputs.tables import domain_table, write_csv

LABELS, RESULT, PICTURE = "domains.csv", "result.h5ad", "domains.png"
LIBRARIES = ("numpy", "scipy", "pandas", "anndata", "torch", "tifffile")
KEY = keys.ResultKeys()


def file_names(labels_only: bool) -> list[str]:
    return [RECORD, LABELS] if labels_only else [RECORD, LABELS, RESULT, PICTURE]


def write_run(
    folder: Path,
    adata: AnnData,
    inputs: Mapping[str, Any],
    reference: pd.Series | None,
    *,
    labels_only: bool,
    progress: Progress,
) -> dict[str, Any]:
    """Write the files, and return what `run.json` holds. `inputs` has the sample's name."""
    with progress.stage("writing"):
        write_csv(domain_table(adata, inputs["sample"], KEY), folder / LABELS)
        if not labels_only:
            from tissuedomains.plotting import domains

            domains(adata, save=folder / PICTURE)
            adata.uns[KEY.label]["sample"] = inputs["sample"]
            _write_anndata(adata, folder / RESULT)
    found = dict(adata.uns[KEY.label])
    loaded = [name for name in LIBRARIES if name in sys.modules]
    record = {
        "format_version": found.pop("format_version"),
        "versions": {"tissuedomains": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in loaded},
        "inputs": [inputs],
        "simulated": bool(adata.uns.get(keys.SIMULATED, False)),
        "settings": dict.fromkeys(asdict(Settings())) | found.pop("settings"),
        "n_spots": adata.n_obs,
        **{name: value for name, value in found.items() if name != "sample"},
        "scores": {} if reference is None else score(adata.obs[KEY.label], reference),
        "seconds": {stage: round(seconds, 3) for stage, seconds in progress.seconds.items()},
        "files": sorted(path.name for path in folder.iterdir()),
    }
    text = json.dumps(record, indent=2, default=_plain)
    (folder / RECORD).write_text(text + "\n", encoding="utf-8")
    return json.loads(text)


def _plain(value: Any) -> Any:
    return value.round(4).to_dict("index") if isinstance(value, pd.DataFrame) else value.tolist()


def _write_anndata(adata: AnnData, path: Path) -> None:
    with anndata.settings.override(allow_write_nullable_strings=True), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        adata.write_h5ad(path, convert_strings_to_categoricals=False)
