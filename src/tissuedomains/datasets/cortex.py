"""The twelve public sections of human cortex (Maynard et al. 2021), with the authors' layers."""

import shutil
import tempfile
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress

COUNTS_SITE = "https://spatial-dlpfc.s3.us-east-2.amazonaws.com"
LABELS_SITE = "https://raw.githubusercontent.com/LieberInstitute/HumanPilot/master"
LAYERS = {
    str(name): 5 if 151669 <= name <= 151672 else 7
    for name in (*range(151507, 151511), *range(151669, 151677))
}
LABELS = "barcode_level_layer_map.tsv"
SECONDS_OF_SILENCE = 60


@dataclass(frozen=True)
class CortexSection:
    name: str
    folder: Path
    scan: Path | None


def download_cortex(
    folder: Path, *, scans: bool, mirror: str | None, progress: Progress
) -> list[CortexSection]:
    """As Space Ranger folders. Files that are already there are kept."""
    counts_site, labels_site = ((mirror or site).rstrip("/") for site in (COUNTS_SITE, LABELS_SITE))
    files, sections = {folder / LABELS: f"{labels_site}/10X/{LABELS}"}, []
    for name in LAYERS:
        own, matrix = folder / name, "filtered_feature_bc_matrix.h5"
        files[own / matrix] = f"{counts_site}/h5/{name}_{matrix}"
        for small in ("tissue_positions_list.txt", "scalefactors_json.json"):
            files[own / "spatial" / small] = f"{labels_site}/10X/{name}/{small}"
        image = own / ("full_image.tif" if scans else "spatial/tissue_hires_image.png")
        files[image] = f"{counts_site}/images/{name}_{image.name}"
        sections.append(CortexSection(name, own, image if scans else None))
    for path, address in progress.track(files.items(), len(files)):
        if not path.exists():
            _download(address, path)
    return sections


def _download(address: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        unfinished = Path(folder, path.name)
        try:
            with (
                urlopen(address, timeout=SECONDS_OF_SILENCE) as reply,
                unfinished.open("wb") as file,
            ):
                shutil.copyfileobj(reply, file)
                if file.tell() != int(reply.headers.get("Content-Length", file.tell())):
                    raise OSError("the transfer stopped early")
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(
                f"{address} could not be downloaded ({error}). Check the connection and the free "
                "disk space, and repeat the command. Finished files are kept."
            ) from error
        unfinished.replace(path)
