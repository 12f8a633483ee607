"""What a caller asks of a results folder. It is checked before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from tissuedomains.core.errors import InputError, require_extra
from tissuedomains.plotting.colours import Palette, colours_for
from tissuedomains.plotting.sizes import check_sizes

if TYPE_CHECKING:
    from tissuedomains.api.composition import Sources
    from tissuedomains.api.gradients import Domains
    from tissuedomains.readers.gene_sets import GeneSets

type Names = str | Sequence[str]
"""Text lists several with commas."""

FORMATS = ("png", "pdf", "svg")
TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".parquet")
USUAL_PLOTS = (
    *("domains", "marker_heatmap", "marker_maps", "dice", "shares", "scores"),
    *("composition", "enrichment", "signatures", "gradients"),
    *("patches", "morphology", "factors", "factor_genes", "gene_prediction", "comparison"),
)
OTHER_PLOTS = (
    *("each_domain", "confidence", "marker_violins", "marker_boxes"),
    *("structures", "structure_sizes", "channels"),
)
UMAP, ALL, NONE = "umap", "all", "none"
SYNONYMS = {"regions": "domains", "each_region": "each_domain", "genes": "marker_maps"}


class Outputs(TypedDict, total=False):
    """The keywords that `td.write_results` describes."""

    cell_types: Sources | None
    signatures: GeneSets | None
    border: Domains | None
    against: Domains | None
    layers: Domains | None
    figures: Names
    plots: Names | None
    umap: bool
    sample_figures: bool
    genes: Names | None
    palette: Palette
    figure_width: float | None
    figure_height: float | None
    dpi: float | None
    crop: str | Sequence[float] | None


@dataclass(frozen=True)
class Request:
    cell_types: Any
    gene_sets: Mapping[str, list[str]] | None
    axis: Mapping[str, Any]
    """The arguments of `find_gradients`, or none."""
    formats: list[str]
    plots: list[str]
    named_plots: list[str]
    """Those that were asked for by name, so that one that cannot be drawn gets a note."""
    sample_figures: bool
    genes: list[str] | None
    palette: Palette
    page: Mapping[str, Any]
    crop: tuple[float, ...] | None
    files: list[Path]

    @classmethod
    def of(cls, asked: Outputs, labels_only: bool = False) -> Request:
        if unknown := asked.keys() - Outputs.__optional_keys__:
            raise TypeError(f"Unexpected keyword argument {min(unknown)!r}.")
        given: dict[str, Any] = {name: one for name, one in asked.items() if one is not None}
        axis: dict[str, Any] = {
            name: given[name] for name in ("border", "against", "layers") if name in given
        }
        if axis.keys() not in [set(), {"layers"}, {"border"}, {"border", "against"}]:
            raise InputError("Give either --border (and what it is --against), or --layers.")
        if labels_only and (tables := given.keys() & {"cell_types", "signatures", *axis}):
            option = "--" + min(tables).replace("_", "-")
            raise InputError(f"{option} makes tables, which --labels-only rules out. Give one.")
        page = {name: given.get(f"figure_{name}") for name in ("width", "height")}
        check_sizes(page := page | {"dpi": given.get("dpi")})
        colours_for([], palette := _palette(given.get("palette")))
        sources = [given.get("cell_types"), given.get("signatures")]
        if _is_missing_file(sources[0]):
            raise InputError(f"{sources[0]} does not exist. Check the path of the cell types.")
        return cls(
            given.get("cell_types"),
            _gene_sets(given["signatures"]) if "signatures" in given else None,
            axis,
            _formats(given.get("figures", "png")),
            *_plots(given.get("plots"), given.get("umap", False)),
            given.get("sample_figures", False),
            listing(given["genes"]) if "genes" in given else None,
            palette,
            page,
            _crop(given["crop"]) if "crop" in given else None,
            [Path(one) for one in sources if isinstance(one, str | PathLike)],
        )


def listing(names: Names) -> list[str]:
    parts = names.split(",") if isinstance(names, str) else names
    return list(dict.fromkeys(filter(None, (str(part).strip() for part in parts))))


def _is_missing_file(source: Any) -> bool:
    """Other text may name a column, which shows only once a section is read."""
    is_table = isinstance(source, str) and source.lower().endswith(TABLE_ENDINGS)
    return (is_table or isinstance(source, PathLike)) and not Path(source).is_file()


def _gene_sets(source: GeneSets) -> Mapping[str, list[str]]:
    from tissuedomains.readers.gene_sets import read_gene_sets

    return read_gene_sets(source)


def _formats(names: Names) -> list[str]:
    formats = listing([name.lower() for name in listing(names)])
    if not formats or not set(formats) <= set(FORMATS):
        raise InputError(f"--figures takes some of {', '.join(FORMATS)}, not {names!r}.")
    return formats


def _plots(names: Names | None, umap: bool) -> tuple[list[str], list[str]]:
    """All that may be drawn, and those of them that were named."""
    asked = [name.lower().replace("-", "_") for name in listing(names or [])] + [UMAP] * umap
    named = [SYNONYMS.get(name, name) for name in asked if name not in (ALL, NONE)]
    known = [*USUAL_PLOTS, *OTHER_PLOTS, UMAP]
    if unknown := [name for name in named if name not in known]:
        raise InputError(
            f"--plots takes all, none, or some of {', '.join(known)}. It has no {unknown[0]!r}."
        )
    if UMAP in named:
        require_extra("umap", "--umap")
    unnamed = [*USUAL_PLOTS, *OTHER_PLOTS] if ALL in asked else USUAL_PLOTS * (names is None)
    return listing([*unnamed, *named]), named


def _palette(given: Any) -> Palette:
    """Text may pair names with colours, as NAME=COLOUR."""
    if not isinstance(given, str) or "=" not in given:
        return given
    pairs = (part.rpartition("=") for part in listing(given))
    return {name.strip(): colour.strip() for name, _, colour in pairs}


def _crop(given: Any) -> tuple[float, ...]:
    try:
        left, top, right, bottom = map(float, given.split(",") if isinstance(given, str) else given)
    except ValueError:
        raise InputError(
            f"--crop takes four numbers, the smallest x and y and then the largest: not {given!r}."
        ) from None
    return left, top, right, bottom
