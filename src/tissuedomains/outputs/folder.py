"""A results folder that changes all at once or not at all.

Files are written to a hidden folder inside it and then renamed into place. `run.json` lists
them and moves last, so a folder with a `run.json` holds one whole run.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tissuedomains.core.errors import InputError, examples

RECORD = "run.json"
LOCK = ".tissuedomains.lock"
STAGING_PREFIX = ".tissuedomains-"
EARLIER = "earlier"


@contextmanager
def results_folder(
    folder: Path, names: Sequence[str], *, inputs: Sequence[Path], overwrite: bool
) -> Iterator[Path]:
    """Yield a place to write, and publish it if the block ends without an error.

    `names` are files that will be written, so that a clash is found before the work starts.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the results.")
    with ExitStack() as stack:
        for missing in [path for path in (*reversed(folder.parents), folder) if not path.exists()]:
            missing.mkdir(exist_ok=True)
            stack.callback(_remove_if_empty, missing)
        try:
            stack.enter_context(FileLock(folder / LOCK, blocking=False))
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait, or choose another folder."
            ) from None
        stack.callback(_remove_lock, folder / LOCK)
        for abandoned in folder.glob(f"{STAGING_PREFIX}*"):
            _recover(abandoned, folder)
        _earlier_results(folder, names, inputs, overwrite)
        staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
        stack.callback(_recover, staging, folder)
        (staging / "new").mkdir()
        yield staging / "new"
        written = [path.name for path in (staging / "new").iterdir()]
        _publish(staging, folder, _earlier_results(folder, written, inputs, overwrite))


def _earlier_results(
    folder: Path, names: Sequence[str], inputs: Sequence[Path], overwrite: bool
) -> list[str]:
    """The files that this run will replace or make stale."""
    own = _recorded_files(folder)
    in_the_way = [name for name in names if os.path.lexists(folder / name)]
    if (own or in_the_way) and not overwrite:
        raise InputError(
            f"{folder} already holds results ({examples(own or in_the_way, 4)}). "
            "Choose another folder, or replace them with --overwrite."
        )
    if foreign := [name for name in in_the_way if name not in own]:
        raise InputError(
            f"{folder} has {examples(foreign)}, which no {RECORD} there lists as a result, so "
            "--overwrite will not replace it. Move it, or choose another folder."
        )
    for path in inputs:
        if path.exists() and any(path.samefile(folder / name) for name in own):
            raise InputError(f"{path} is an input, and would be replaced. Choose another folder.")
    return own


def _recorded_files(folder: Path) -> list[str]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        listed = [RECORD, *record["files"]] if "tissuedomains" in record["versions"] else []
    except OSError, ValueError, KeyError, TypeError:
        return []
    present = {entry.name for entry in folder.iterdir() if entry.is_file()}
    return [name for name in dict.fromkeys(listed) if name in present]


def _publish(staging: Path, folder: Path, earlier: Sequence[str]) -> None:
    written = sorted((staging / "new").iterdir(), key=lambda path: path.name == RECORD)
    for path in written:
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    (staging / EARLIER).mkdir()
    for name in earlier:
        (folder / name).replace(staging / EARLIER / name)
    (staging / "moving").write_text("\n".join(path.name for path in written), encoding="utf-8")
    for path in written:
        path.replace(folder / path.name)


def _recover(staging: Path, folder: Path) -> None:
    """Remove a staging folder, first undoing a publication that stopped half way."""
    if (staging / "new" / RECORD).exists() and (staging / EARLIER).exists():
        if (staging / "moving").exists():
            for name in (staging / "moving").read_text(encoding="utf-8").splitlines():
                if not (staging / "new" / name).exists():
                    (folder / Path(name).name).unlink(missing_ok=True)
            (staging / "moving").unlink()
        for path in sorted((staging / EARLIER).iterdir(), key=lambda path: path.name == RECORD):
            path.replace(folder / path.name)
    shutil.rmtree(staging)


def _remove_lock(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a held lock, and removes it on release.
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
