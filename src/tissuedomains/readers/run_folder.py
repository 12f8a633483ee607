"""Finding Space Ranger's files, as it writes them or as GEO serves them: prefixed and gzipped."""

import re
from dataclasses import dataclass
from pathlib import Path

from tissuedomains.core.errors import InputError, examples

MATRICES = (
    "filtered_feature_bc_matrix.h5",
    "filtered_feature_bc_matrix",
    "matrix.mtx",
    "raw_feature_bc_matrix.h5",
    "raw_feature_bc_matrix",
)
POSITIONS = tuple(
    f"tissue_positions{end}"
    for end in (".csv", "_list.csv", ".parquet", "_list.txt", ".tsv", ".txt", ".xlsx", "_list.xlsx")
)
USUAL_BIN = 8
HD_FOLDERS = re.compile(r"square_\d+um|segmented_outputs")
AGGREGATED = tuple(f"aggr_{name}" for name in POSITIONS)
LONGEST_LINK = 2048


@dataclass(frozen=True)
class Layout:
    """Where one sample's files are."""

    folder: Path
    prefix: str
    matrix: Path | None

    def find(self, *names: str) -> Path | None:
        inside = [self.folder / f"{self.prefix}spatial", self.folder / "spatial"]
        spatial = next((found for folder in inside if (found := files_in(folder))), [])
        files = spatial + files_in(self.folder)
        for name in names:
            if own := [file for file in files if _prefix(file, name) == self.prefix]:
                return own[0]
        # A download can name the matrix alone, or number each file differently.
        if any(_prefix(file, name) is not None for file in spatial for name in POSITIONS):
            files = spatial
        for name in names:
            if len(found := [file for file in files if _prefix(file, name) is not None]) == 1:
                return found[0] if inside[0].is_dir() or len(_layouts(self.folder)) <= 1 else None
        return None

    def picture(self, name: str) -> Path | None:
        """Visium HD's bins have only links to the run's pictures, which copying often breaks."""
        own = self.find(name)
        if own and own.is_file() and not _is_dead_link(own):
            return own
        folder = self.folder.absolute()
        above = folder.parents[:2] if HD_FOLDERS.fullmatch(folder.name) else ()
        return next(filter(Path.is_file, (outs / "spatial" / name for outs in above)), own)


def _is_dead_link(file: Path) -> bool:
    """A link that an archive turned into a text file holding its target, or into nothing."""
    if file.stat().st_size > LONGEST_LINK or file.suffix == ".gz":
        return False
    return not file.read_bytes().startswith((b"\x89PNG", b"\xff\xd8"))


def files_in(folder: Path) -> list[Path]:
    files = sorted(folder.iterdir()) if folder.is_dir() else []
    return [file for file in files if not file.name.startswith(".")]


def _prefix(file: Path, name: str) -> str | None:
    bare = file.name.removesuffix(".gz")
    return bare[: -len(name)] if bare.lower().endswith(name) else None


def _layouts(folder: Path) -> list[Layout]:
    by_prefix: dict[str, Layout] = {}
    for name in MATRICES:
        for file in files_in(folder):
            if (prefix := _prefix(file, name)) is not None:
                by_prefix.setdefault(prefix, Layout(folder, prefix, file))
    # Beside Space Ranger's own matrix and spatial folder, one without positions is a stray.
    if "" in by_prefix and (folder / "spatial").is_dir():
        files = files_in(folder) + files_in(folder / "spatial")
        placed = {_prefix(file, name) for file in files for name in (*POSITIONS, "spatial")}
        return [layout for prefix, layout in by_prefix.items() if prefix in placed]
    return list(by_prefix.values())


def has_counts(folder: Path) -> bool:
    outs = folder / "outs" if (folder / "outs").is_dir() else folder
    return any(map(_layouts, (outs, *_bin_folders(outs, None))))


def samples_in(folder: Path) -> list[Path]:
    """The matrix of each sample in a download folder."""
    return sorted(layout.matrix for layout in _layouts(folder) if layout.matrix)


def locate(path: Path, bin_size: float | None = None) -> Layout:
    """Find the sample that a run folder, an `outs` folder or a matrix file belongs to.

    Of Visium HD's bins, it takes the largest that make up `bin_size`.
    """
    if path.is_file() or path.name.endswith(MATRICES):
        prefixes = [prefix for name in MATRICES if (prefix := _prefix(path, name)) is not None]
        folder = path.parent.parent if path.parent.name in MATRICES else path.parent
        return Layout(folder, prefixes[0] if prefixes else "", path)
    outs = path / "outs" if (path / "outs").is_dir() else path
    for folder in (outs, *_bin_folders(outs, bin_size)):
        layouts = _layouts(folder)
        if len(layouts) > 1:
            raise InputError(
                f"{folder} holds several samples: {examples(one.prefix for one in layouts)}. "
                "Give the matrix file of one as the input."
            )
        if layouts:
            return layouts[0]
    return Layout(outs, "", None)


def is_aggregated(path: Path) -> bool:
    """Whether `spaceranger aggr` joined several sections in this folder or matrix."""
    return is_joined(locate(path).find(*POSITIONS, *AGGREGATED))


def is_joined(positions: Path | None) -> bool:
    return positions is not None and AGGREGATED[0].removesuffix(".csv") in positions.name.lower()


def _bin_folders(outs: Path, wanted: float | None) -> list[Path]:
    found = {
        int(match[1]): folder
        for folder in files_in(outs / "binned_outputs") + files_in(outs)
        if (match := re.fullmatch(r"square_(\d+)um", folder.name))
    }
    sizes = sorted(found, key=lambda size: (size != USUAL_BIN or bool(wanted), -size))
    if found and wanted and not (sizes := [size for size in sizes if wanted % size == 0]):
        raise InputError(
            f"{outs} has bins of {sorted(found)} µm. Give --bin-size one of these, or a multiple."
        )
    return [found[size] for size in sizes]


def no_counts(path: Path) -> InputError:
    if stored := sorted(file.name for file in path.glob("*.h5ad")):
        return InputError(f"{path} holds {examples(stored)}. Give each as an input of its own.")
    return InputError(
        f"{path} has no counts: no filtered_feature_bc_matrix.h5, and no matrix.mtx. Give Space "
        "Ranger's outs folder, another platform's output, an .h5ad file or a table of counts."
    )
