"""A results folder that changes all at once or not at all.

Files are written to a hidden folder inside it and then renamed into place. `run.json` lists
them and moves last, so a folder with a `run.json` holds one whole run. Files move one by one,
and never a subfolder, in which users may keep their own.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.parallel import thread_map

RECORD = "run.json"
LOCK = ".tissuedomains.lock"
STAGING_PREFIX = ".tissuedomains-"
EARLIER = "earlier"


@contextmanager
def results_folder(
    folder: Path, names: Sequence[str], *, inputs: Sequence[Path], overwrite: bool
) -> Iterator[Path]:
    """Yield a place to write, and publish it if the block ends without an error.

    `names` are paths that may be written, so that a clash is found before the work starts.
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
        written = files_in(staging / "new")
        _publish(staging, folder, _earlier_results(folder, written, inputs, overwrite))


def _earlier_results(
    folder: Path, names: Sequence[str], inputs: Sequence[Path], overwrite: bool
) -> list[str]:
    """The files that this run will replace or make stale."""
    own = recorded_files(folder)
    if blocked := sorted({one for name in names for one in _not_folders(folder, name)}):
        raise InputError(
            f"{folder / blocked[0]} is a file or a link, and the results need a folder of that "
            "name. Move it, or choose another folder."
        )
    in_the_way = [name for name in names if os.path.lexists(folder / name)]
    if (own or in_the_way) and not overwrite:
        raise InputError(
            f"{folder} already holds results ({examples(own or in_the_way, 4)}). "
            "Choose another folder, or replace them with --overwrite."
        )
    if foreign := sorted(set(in_the_way) - set(own)):
        raise InputError(
            f"{folder} has {examples(foreign)}, which no {RECORD} there lists as a result, so "
            "--overwrite will not replace it. Move it, or choose another folder."
        )
    replaced = {_identity(folder / name) for name in own}
    for path in inputs:
        if path.exists() and _identity(path) in replaced:
            raise InputError(f"{path} is an input, and would be replaced. Choose another folder.")
    return own


def _identity(path: Path) -> tuple[int, int]:
    return (status := path.stat()).st_dev, status.st_ino


def _parents(name: str) -> Sequence[PurePosixPath]:
    """The subfolders that lead to a file, the deepest first."""
    return PurePosixPath(name).parents[:-1]


def _not_folders(folder: Path, name: str) -> list[PurePosixPath]:
    """A link would lead out of the folder."""
    return [
        parent
        for parent in _parents(name)
        if os.path.lexists(path := folder / parent) and (path.is_symlink() or not path.is_dir())
    ]


def _is_plain(name: str) -> bool:
    """Anybody may have edited a list of names."""
    return not (path := Path(name)).anchor and ".." not in path.parts and path.as_posix() == name


def _is_inside(folder: Path, name: str) -> bool:
    return _is_plain(name) and not _not_folders(folder, name) and (folder / name).is_file()


def files_in(folder: Path) -> list[str]:
    """At any depth, with the record last."""
    names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()]
    return sorted(names, key=lambda name: (name == RECORD, name))


def recorded_files(folder: Path) -> list[str]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        listed = [RECORD, *record["files"]] if "tissuedomains" in record["versions"] else []
        return [name for name in dict.fromkeys(listed) if _is_inside(folder, name)]
    except OSError, ValueError, KeyError, TypeError:
        return []


def _publish(staging: Path, folder: Path, earlier: Sequence[str]) -> None:
    written = files_in(staging / "new")
    list(thread_map(_flush, [staging / "new" / name for name in written]))
    (staging / EARLIER).mkdir()
    _move(earlier, folder, staging / EARLIER)
    _tidy(folder, earlier)
    (staging / "moving").write_text("\n".join(written), encoding="utf-8")
    _move(written, staging / "new", folder)


def _flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _move(names: Sequence[str], source: Path, target: Path) -> None:
    for name in names:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).replace(target / name)


def _tidy(folder: Path, gone: Sequence[str]) -> None:
    for name in gone:
        for parent in _parents(name):
            _remove_if_empty(folder / parent)


def _recover(staging: Path, folder: Path) -> None:
    """Remove a staging folder, first undoing a publication that stopped half way."""
    if (staging / "new" / RECORD).exists() and (staging / EARLIER).exists():
        if (staging / "moving").exists():
            names = (staging / "moving").read_text(encoding="utf-8").splitlines()
            for name in names:
                if not (staging / "new" / name).exists() and _is_inside(folder, name):
                    (folder / name).unlink()
            _tidy(folder, [name for name in names if _is_plain(name)])
            (staging / "moving").unlink()
        _move(files_in(staging / EARLIER), staging / EARLIER, folder)
    shutil.rmtree(staging)


def _remove_lock(path: Path) -> None:
    with suppress(OSError):  # Windows keeps a held lock, and removes it on release.
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
