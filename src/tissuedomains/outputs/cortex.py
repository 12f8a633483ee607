"""Proust's benchmark: twelve cortex sections, each on its own with its number of layers."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from tissuedomains import plotting
from tissuedomains.analysis.agreement import score
from tissuedomains.api.domains import find_domains
from tissuedomains.core.errors import InputError
from tissuedomains.core.options import File
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.core.settings import check_extras, resolve
from tissuedomains.datasets.cortex import LABELS, LAYERS, download_cortex
from tissuedomains.outputs.folder import RECORD, results_folder
from tissuedomains.outputs.run import FOLDER_FORMAT, seal, versions
from tissuedomains.outputs.tables import DIGITS, write_csv
from tissuedomains.readers.section import read
from tissuedomains.readers.tables import read_table

# The paper's figures of the cortex used this vote, and not its default of 10.
SETTINGS = {"paper": {"vote": 50}, "default": {}}


def benchmark_cortex(
    downloads: File,
    folder: File,
    *,
    presets: Sequence[str] = ("paper", "default"),
    small_images: bool = False,
    mirror: str | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Download the sections, fit each preset, and write the scores. Returns the ARIs."""
    data, output, progress = Path(downloads), Path(folder), progress or WarningProgress()
    for preset in presets:
        check_extras("run", resolve("run", preset, None, {}))
    with results_folder(output, [RECORD, "scores.csv"], inputs=[], overwrite=overwrite) as folder:
        with progress.stage("downloading"):
            scans = not small_images
            sections = download_cortex(data, scans=scans, mirror=mirror, progress=progress)
        layers, rows = read_table(data / LABELS, header=False), []
        for section in sections:
            adata = read(section.folder)
            truth = layers[layers[1] == section.name].set_index(0)[2].reindex(adata.obs_names)
            if truth.isna().all():
                raise InputError(f"{data / LABELS} lacks {section.name}. Delete it, and repeat.")
            for preset in dict.fromkeys(presets):
                with progress.stage(f"{section.name}, {preset}"):
                    options = {"preset": preset, "image": section.scan, **SETTINGS[preset]}
                    find_domains(adata, LAYERS[section.name], progress=progress, **options)  # type: ignore[arg-type]
                about = {"section": section.name, "preset": preset}
                rows.append(about | score(adata.obs["domain"], truth))
        write_csv(pd.DataFrame(rows), folder / "scores.csv", DIGITS)
        table = pd.DataFrame(rows).pivot(index="section", columns="preset", values="ari")
        plotting.scores(table, save=folder / "scores.png")
        record = {"format_version": FOLDER_FORMAT, "command": "cortex", "versions": versions()}
        seal(
            folder,
            record
            | {"presets": presets, "small_images": small_images, "mirror": mirror}
            | {"median_ari": table.median().to_dict()},
            progress,
        )
    return pd.concat([table, table.median().to_frame("median").T])
