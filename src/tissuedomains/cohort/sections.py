"""The forms in which Python callers give sections, and how each becomes a `Section`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tissuedomains.cohort.section import Section
from tissuedomains.core import keys
from tissuedomains.core.arrays import Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import for_each_section, spread
from tissuedomains.modalities.added import FIELD
from tissuedomains.readers import samples, spots
from tissuedomains.readers.spatial_data import is_spatial_data, placed_table


class SpatialData(Protocol):
    tables: Any


type One = AnnData | SpatialData | Section
type Sections = One | Sequence[One] | Mapping[str, One]


@dataclass(frozen=True)
class Part:
    """Where one section lies in what the caller gave."""

    name: str
    owner: int
    rows: Ints | None


def listed(data: Sections) -> list[Any]:
    given = list(data.values()) if isinstance(data, Mapping) else data
    found = list(given) if isinstance(given, list | tuple) else [given]
    if not found or not all(isinstance(o, AnnData | Section) or is_spatial_data(o) for o in found):
        raise InputError(
            "Expected an AnnData or a SpatialData object, or a list or dict of them. "
            "Load one with td.read."
        )
    return found


def as_list(data: Sections) -> list[AnnData]:
    """The AnnData that holds the result of each. That of a `Section` may lack the counts."""
    return [_holder(one) for one in listed(data)]


def _holder(one: Any) -> AnnData:
    if isinstance(one, Section):
        if one.adata is None:
            raise InputError(f"{one.name} has no result yet. Run td.find_domains first.")
        return one.adata
    if not is_spatial_data(one):
        return one
    labelled = [table for table in one.tables.values() if keys.records(table.uns)]
    return labelled[0] if len(labelled) == 1 else placed_table(one).table


def like(data: Sections, sections: list[AnnData]) -> Any:
    """The sections, in the kind of container that `data` is."""
    if isinstance(data, Mapping):
        return dict(zip(data, sections, strict=True))
    return sections if isinstance(data, list | tuple) else sections[0]


def parts_of(data: Sections, sample_key: Callable[[AnnData], str | None]) -> list[Part]:
    return _parts(data, as_list(data), sample_key)


def _parts(
    data: Sections,
    owners: Sequence[AnnData],
    sample_key: Callable[[AnnData], str | None],
    progress: Progress | None = None,
) -> list[Part]:
    parts = []
    for owner, (given, one) in enumerate(zip(listed(data), owners, strict=True)):
        if isinstance(given, Section):
            parts.append(Part(given.name, owner, None))
            continue
        name = str(list(data)[owner]) if isinstance(data, Mapping) else samples.own_name(one)
        rows = samples.rows_by_sample(one, sample_key(one), progress).items()
        several = [Part(sample, owner, own) for sample, own in rows]
        parts += several or [Part(name or str(owner + 1), owner, None)]
    names = samples.distinct([part.name for part in parts])
    return [replace(part, name=name) for part, name in zip(parts, names, strict=True)]


def shallow(adata: AnnData, **changes: Any) -> AnnData:
    """Another AnnData on the same matrices, whose fields can be set without touching these."""
    own = {name: dict(getattr(adata, name)) for name in ("obsm", "varm", "obsp", "varp", "uns")}
    own["layers"] = {name: layer for name, layer in adata.layers.items() if name}
    parts = {"X": adata.X, "obs": adata.obs.copy(), "var": adata.var, "raw": adata.raw, **own}
    with samples.repeats_allowed():
        return AnnData(**(parts | changes))


def as_stated(adata: AnnData, layer: str | None, spatial_key: str | None) -> AnnData:
    """With that layer as its only counts and those coordinates, whatever earlier fits took."""
    changes: dict[str, Any] = {}
    if layer:
        changes |= {"X": _field(adata, "layers", layer), "layers": None, "raw": None}
    if spatial_key:
        changes["obsm"] = {**adata.obsm, keys.SPATIAL: _field(adata, "obsm", spatial_key)}
    if not (changes or keys.stated(adata.uns, "layer") or keys.stated(adata.uns, "spatial_key")):
        return adata
    earlier = keys.records(adata.uns)
    uns = {name: one for name, one in adata.uns.items() if name not in earlier}
    if spatial_key not in (None, keys.SPATIAL):
        uns[keys.PLACED_AS_STATED] = True
    return shallow(adata, uns=uns, **changes)


def _field(adata: AnnData, place: str, name: str) -> Any:
    if name not in (held := getattr(adata, place)):
        found = examples(filter(None, held), 12) or "nothing"
        raise InputError(f"{place} has no {name!r}. It has {found}.")
    return held[name]


@dataclass(frozen=True)
class Gathered:
    """The sections of a Python call, and the caller's objects that their results go into."""

    sections: list[Section]
    options: list[dict[str, Any]]
    """The call's keywords, for each section."""
    parts: list[Part]
    owners: list[AnnData]
    """None are needed for the caller's own `Section`s."""
    views: list[AnnData]
    """Each owner as it is fitted."""
    sample_keys: list[str | None]
    """The column that told each owner's sections apart."""


def gather(
    data: Sections,
    image: Any,
    modalities: Mapping[str, Any] | None,
    options: Mapping[str, Any],
    table_key: str | None = None,
    progress: Progress | None = None,
) -> Gathered:
    given = listed(data)
    if any(isinstance(one, Section) for one in given):
        if not all(isinstance(one, Section) for one in given) or image is not None or modalities:
            raise InputError("Give td.open_sections all the inputs, images and modalities.")
        return Gathered(given, for_each_section(options, len(given)), [], [], [], [])
    owners, views = zip(*(_table(one, table_key, options) for one in given), strict=True)
    key = options.get("sample_key")
    key = samples.NO_COLUMN if key is False else key
    placed = [as_stated(one, None, options.get("spatial_key")) for one in views]
    parts = _parts(data, placed, lambda _: key, progress)
    images = _one_for_each("image", image, [part.name for part in parts])
    sources = {name: _sources(name, one, views, parts) for name, one in (modalities or {}).items()}
    sections = [
        Section(
            part.name,
            partial(samples.subset, views[part.owner], part.rows),
            images[i],
            {name: each[i] for name, each in sources.items() if each[i] is not None},
        )
        for i, part in enumerate(parts)
    ]
    divided = {part.owner for part in parts if part.rows is not None}
    columns = [
        samples.sample_column(o, key) if i in divided else None for i, o in enumerate(placed)
    ]
    names = [None if column is None else str(column.name) for column in columns]
    each = for_each_section(options, len(parts))
    return Gathered(sections, each, parts, list(owners), list(views), names)


def _table(one: Any, table_key: str | None, options: Mapping[str, Any]) -> tuple[AnnData, AnnData]:
    """The caller's own AnnData, and the one to fit."""
    if not is_spatial_data(one):
        return one, one
    if options.get("spatial_key") and table_key is None and len(one.tables) == 1:
        return (table := next(iter(one.tables.values()))), table
    table, coordinates, column = placed_table(one, table_key)
    view = shallow(table, obsm={**table.obsm, keys.SPATIAL: coordinates})
    if column is not None and column.name not in view.obs:
        view.obs[column.name] = column
    return table, view


def _one_for_each(what: str, value: Any, names: Sequence[str]) -> list[Any]:
    if not isinstance(value, Mapping):
        return spread(what, value, len(names))
    if unknown := set(map(str, value)) - set(names):
        raise InputError(f"{what} names the samples {sorted(unknown)}, and there are {names}.")
    return [{str(name): own for name, own in value.items()}.get(name) for name in names]


def _sources(name: str, source: Any, owners: Sequence[AnnData], parts: Sequence[Part]) -> list[Any]:
    if len(parts) == 1 and not isinstance(source, Mapping):
        is_wrapped = isinstance(source, list) and len(source) == 1
        return source if is_wrapped else [source]
    if isinstance(source, str) and FIELD.fullmatch(source):
        return [source] * len(parts)
    if len(owners) == 1 and not isinstance(source, list | tuple | Mapping):
        is_array = isinstance(source, np.ndarray) or sparse.issparse(source)
        if is_array and source.shape[0] == owners[0].n_obs:
            return [(source.tocsr() if sparse.issparse(source) else source)[p.rows] for p in parts]
        return [source] * len(parts)
    return _one_for_each(f"modality {name!r}", source, [part.name for part in parts])


def bare(adata: AnnData) -> AnnData:
    """The spots without their counts or pictures."""
    frame = AnnData(obs=pd.DataFrame(index=adata.obs_names))
    frame.obsm[keys.SPATIAL] = spots.coordinates(adata)
    frame.uns.update({name: adata.uns[name] for name in [keys.SIMULATED] if name in adata.uns})
    return frame
