"""Finding the column that tells sections apart, by its name and by where its groups lie."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError
from tissuedomains.readers import columns, spots
from tissuedomains.readers.columns import words
from tissuedomains.readers.layout import Layout, Plan
from tissuedomains.readers.tables import find_column, plain

# Joining sections often marks their barcodes, and leaves no column.
BARCODE_PARTS = {"barcode suffix": r"^.*[-_:]", "barcode prefix": r"[_:][^_:]*$"}
AND = "+"
FEWEST_SPOTS_IN_A_GUESS = 10
LEAST_OVERLAP = 0.25
WAY_OUT = "or give --sample-key none if the spots are all of one section."


def barcode_part(barcodes: pd.Index, part: str) -> pd.Series:
    kept = barcodes.astype("str").str.replace(BARCODE_PARTS[part], "", regex=True)
    return pd.Series(kept, barcodes, name=part)


def joined(parts: Sequence[pd.Series]) -> pd.Series:
    """One name for each section, from columns that tell them apart only together."""
    first, *others = (part.astype("str") for part in parts)
    name = AND.join(str(part.name) for part in parts)
    return reduce(lambda whole, part: whole + "_" + part.to_numpy(), others, first).rename(name)


def guess_sample_column(adata: AnnData) -> pd.Series | None:
    """A column called `sample` or `library_id` is believed. Any other must fit the geometry."""
    obs, places = adata.obs, _places(adata)
    usual = (find_column(obs, [name]) for name in columns.STATED_SAMPLE_COLUMNS)
    stated = [one for one in usual if one is not None and 0 < one.nunique() < len(obs)]
    found = [one for one in stated if one.nunique() > 1]
    n_stated = len(found)
    named = [one for _, one in obs.items() if columns.SECTION.fullmatch(words(one.name))]
    plan = Plan(places[:, :2], _joint(found))
    for column in sorted(named, key=_coarsest_first):
        if _divides(column, plan.frames) and _are_sections(column, plan, is_stated=bool(stated)):
            plan = Plan(plan.places, _joint(found := [*found, column]))
    # In a volume, whatever follows depth looks stacked from above.
    is_flat = places.shape[1] == 2 or (places[:, 2] == places[:1, 2]).all()
    while is_flat and plan.is_telling and (column := _stacked_column(obs, plan)) is not None:
        plan = Plan(plan.places, _joint(found := [*found, column]))
    # The regions of two stacked sections overlap, until the sections are told apart.
    for column in found[n_stated:-1] if plan.is_telling else []:
        others = Plan(plan.places, _joint(rest := [one for one in found if one is not column]))
        layout = others.layout(_crossed(others.frames, _numbered(column)))
        if layout in (Layout.ADJOINING, Layout.INTERLEAVED):
            plan, found = others, rest
    if is_flat and plan.is_telling and plan.share_coinciding > 0.5 and obs.index.is_unique:
        raise InputError(
            f"{plan.share_coinciding:.0%} of the spots lie exactly on another spot, as if sections "
            f"were stacked. Add a column 'sample' that tells them apart, {WAY_OUT}"
        )
    return None if plan.frames is None else _finest(found, named, plan.frames)


def _places(adata: AnnData) -> Floats:
    try:
        return spots.coordinates(adata)
    except InputError:
        # That fault is reported where the coordinates are needed.
        return np.full((adata.n_obs, 2), np.nan)


def _numbered(column: pd.Series) -> Ints:
    return pd.factorize(column, use_na_sentinel=False)[0]


def _crossed(first: Ints | None, second: Ints) -> Ints:
    return second if first is None else pd.factorize(first * (second.max() + 1) + second)[0]


def _joint(found: list[pd.Series]) -> Ints | None:
    return _crossed(_joint(found[:-1]), _numbered(found[-1])) if found else None


def _coarsest_first(column: pd.Series) -> tuple[int, int]:
    usual = [*map(plain, columns.SAMPLE_COLUMNS), plain(column.name)]
    return column.nunique(), usual.index(plain(column.name))


def _divides(column: pd.Series, frames: Ints | None) -> bool:
    if not 1 < column.nunique() < len(column):
        return False
    return frames is None or bool(_crossed(frames, _numbered(column)).max() > frames.max())


def _comes_in_blocks(groups: Ints) -> bool:
    """Joined sections follow each other in the rows, and cell types seldom do."""
    return bool(np.count_nonzero(np.diff(groups)) <= max(2 * groups.max(), len(groups) / 200))


def _are_sections(column: pd.Series, plan: Plan, *, is_stated: bool) -> bool:
    """For a column with a name such as `section` or `batch`."""
    groups = _crossed(plan.frames, _numbered(column))
    layout = plan.layout(groups) if plan.is_telling else Layout.APART
    if layout is Layout.MIXED and not _comes_in_blocks(groups):
        if is_stated:
            return False
        raise _ambiguous(column.name)
    return layout in (Layout.STACKED, Layout.MIXED) or (layout is Layout.APART and not is_stated)


def _ambiguous(name: str) -> InputError:
    return InputError(
        f"The groups of obs[{name!r}] cover the same ground, so they could be stacked sections or "
        f"kinds of cells. Give --sample-key {name} if they are sections, {WAY_OUT}"
    )


def _stacked_column(obs: pd.DataFrame, plan: Plan) -> pd.Series | None:
    """The coarsest column of any name whose groups lie on top of each other."""
    if plan.is_one_grid:
        return None
    for name, groups in sorted(_groupings(obs, plan), key=lambda one: one[1].max()):
        is_field = bool(columns.FIELD.fullmatch(words(name)))
        is_origin = bool(columns.ORIGIN.fullmatch(words(name)))
        is_stacked = not is_field and plan.grids_collide(groups)
        # Fields of view may overlap at their edges.
        if not (is_origin or is_stacked) and plan.overlap(groups) < LEAST_OVERLAP:
            continue
        is_stacked = is_stacked or plan.is_stacked(groups)
        if not (is_stacked or is_field or is_origin or columns.PLACE.fullmatch(words(name))):
            continue
        column = obs[name] if name in obs else barcode_part(obs.index, name)
        every = _crossed(plan.frames, _numbered(column))
        # A barcode's ending may also name one of a thick section's optical planes.
        needs_blocks = name not in obs or not (is_stacked or is_field)
        if needs_blocks and not _comes_in_blocks(every):
            continue
        if not is_stacked and plan.layout(every) is not Layout.MIXED:
            continue
        if is_field:
            raise InputError(
                f"The fields of view in obs[{name!r}] lie on top of each other, as if each counted "
                "from its own corner. Give the coordinates on the whole slide, or give "
                f"--sample-key {name} to treat each field as a sample."
            )
        if not (is_stacked or is_origin):
            raise _ambiguous(name)
        return column
    return None


def _groupings(obs: pd.DataFrame, plan: Plan) -> Iterator[tuple[str, Ints]]:
    """Each column that could name sections, with its groups among the spots of the close-up."""
    rows = plan.close_up.rows
    frames = None if plan.frames is None else _numbered(pd.Series(plan.frames[rows]))
    usable = [name for name in obs if not columns.WITHIN_A_SECTION.fullmatch(words(name))]
    near = obs.iloc[rows].loc[:, obs.columns.isin(usable) & ~obs.columns.duplicated()]
    parts = [barcode_part(near.index, part) for part in BARCODE_PARTS]
    for column in [*(one for _, one in near.items()), *parts]:
        if pd.api.types.infer_dtype(column) == "mixed":
            continue
        groups = _crossed(frames, _numbered(column))
        n_known = 0 if frames is None else frames.max()
        if n_known < groups.max() < len(rows) / FEWEST_SPOTS_IN_A_GUESS:
            yield column.name, groups


def _finest(found: list[pd.Series], named: list[pd.Series], sections: Ints) -> pd.Series:
    for column in [*found, *named]:
        is_as_fine = column.nunique(dropna=False) == sections.max() + 1
        if is_as_fine and not _divides(column, sections):
            return column
    return joined(found)
