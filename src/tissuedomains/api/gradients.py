"""Genes and cell types against the distance to a border, or against depth through layers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tissuedomains.analysis import gradients
from tissuedomains.analysis.totals import Means, group_totals
from tissuedomains.api.composition import Sources, cell_types_of
from tissuedomains.api.explain import MIXED_UNITS, Ground, ground_of
from tissuedomains.api.labelled import all_names, by_owner, by_sample, labels_of, with_counts
from tissuedomains.api.pooling import (
    NO_COUNTS,
    Expression,
    Pool,
    expression_means,
    expression_totals,
    pools,
)
from tissuedomains.cohort.sections import Sections
from tissuedomains.core.arrays import Floats, Ints
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.embedding.scaling import scale_rows
from tissuedomains.readers.cell_types import CellTypes
from tissuedomains.readers.features import find_features

type Domains = str | int | Iterable[str | int]

CELL_TYPE, ALL, LAYERS = "cell type", "all", "layers"
# Unless it is asked for by name, a gene that fewer spots detect has no profile.
FEWEST_DETECTIONS = 10
MOST_BINS = 1000


@dataclass(frozen=True)
class Gradients:
    profiles: pd.DataFrame
    """A row for each `assay`, `feature` and bin: its middle `position`, `spots` and `mean`."""
    peaks: pd.DataFrame
    """Each feature's `peak` position and the share of its variance `explained`, the most first."""
    positions: dict[str, Floats]
    """Each sample's spots along the axis."""
    unit: str
    layers: list[str]
    """Layer i spans the positions from i to i + 1. Empty for a border."""


def find_gradients(
    adata: Sections,
    border: Domains | None = None,
    *,
    against: Domains | None = None,
    layers: Domains | None = None,
    genes: str | Sequence[str] | None = None,
    cell_types: Sources | None = None,
    step: float | None = None,
    key: str = "domain",
    progress: Progress | None = None,
) -> Gradients:
    """Follow genes, proteins and cell types across a border, or down through layers.

    Parameters
    ----------
    border, against
        The domains inside the border, where distances are negative, and those outside it. The
        latter are all the others by default.
    layers
        In place of `border`: domains from the first layer to the last, or "all" in their order.
    genes
        Those to follow. By default every gene and protein that ten spots detect.
    cell_types
        As for `composition`. Their means are shares, and those of genes are of logged counts.
    step
        The width of a bin, in the result's `unit`.

    Writes
    ------
    obs["domain_position"]
        Each spot's signed distance, or its depth.
    """
    progress = progress or WarningProgress()
    axis = gradient_axis(
        adata, border=border, against=against, layers=layers, step=step, key=key, progress=progress
    )
    types = {} if cell_types is None else cell_types_of(adata, cell_types, key)
    totals = [
        axis.totals(name, pools(one, key), types.get(name)) for name, one in with_counts(adata, key)
    ]
    found = axis.gradients(totals, [genes] if isinstance(genes, str) else genes)
    for owner, positions in by_owner(adata, key, axis.positions):
        owner.obs[ResultKeys(key).position] = positions
    return found


@dataclass(frozen=True)
class Axis:
    """Where every spot lies, and the bins that the sections share. It needs no counts."""

    positions: dict[str, Floats]
    edges: Floats
    unit: str
    layers: list[str]

    @property
    def middles(self) -> pd.Index:
        return pd.Index(((self.edges[:-1] + self.edges[1:]) / 2).round(10))

    def totals(
        self, sample: str, found: Sequence[Pool], types: CellTypes | None = None
    ) -> dict[str, Expression]:
        """What `gradients` needs of one section, from its pools."""
        codes = np.searchsorted(self.edges, self.positions[sample], "right") - 1
        codes[codes == len(self.middles)] = -1
        totals = expression_totals(found, pd.Series(pd.Categorical.from_codes(codes, self.middles)))
        if types:
            amounts = types.amounts.sum(axis=1)
            shares = scale_rows(types.amounts, 1 / np.where(amounts > 0, amounts, 1))
            summed = group_totals(shares, np.where(amounts > 0, codes, -1), len(self.middles))
            totals[CELL_TYPE] = Expression(self.middles, types.names, summed)
        return totals

    def gradients(
        self, sections: Sequence[Mapping[str, Expression]], genes: Sequence[str] | None = None
    ) -> Gradients:
        if not (assays := expression_means(sections, self.middles)):
            raise InputError(NO_COUNTS)
        unknown, profiles, peaks = pd.Index([] if genes is None else genes), [], []
        for assay, (features, means) in assays.items():
            if assay == CELL_TYPE:
                columns = np.arange(len(features))
            elif genes is None:
                columns = np.flatnonzero(means.detections >= FEWEST_DETECTIONS)
            else:
                columns = pd.unique((at := find_features(genes, features))[at >= 0])
                unknown = unknown.difference(pd.Index(genes)[at >= 0])
            about = pd.DataFrame({"assay": assay, "feature": features[columns]})
            highest, explained = (one[columns] for one in gradients.peaks(means))
            peaks.append(about.assign(peak=self.middles[highest], explained=explained))
            profiles.append(self._profiles(about, means, columns))
        if len(unknown):
            raise InputError(f"There is no gene or protein {examples(unknown)} here.")
        return Gradients(
            pd.concat(profiles, ignore_index=True),
            pd.concat(peaks).sort_values(
                "explained", ascending=False, kind="stable", ignore_index=True
            ),
            self.positions,
            self.unit,
            self.layers,
        )

    def _profiles(self, about: pd.DataFrame, means: Means, columns: Ints) -> pd.DataFrame:
        filled = np.flatnonzero(means.sizes)
        bins = np.tile(filled, len(columns))
        return about.take(np.repeat(about.index, len(filled))).assign(
            position=self.middles[bins],
            spots=means.sizes[bins].astype(int),
            mean=means.means[bins, np.repeat(columns, len(filled))].clip(0),
        )


def gradient_axis(
    adata: Sections,
    *,
    border: Domains | None = None,
    against: Domains | None = None,
    layers: Domains | None = None,
    step: float | None = None,
    key: str = "domain",
    progress: Progress,
) -> Axis:
    """Takes the arguments of `find_gradients`."""
    if (border is None) == (layers is None) or (against is not None and border is None):
        raise InputError("Give either a border (and what it is against), or layers.")
    if step is not None and not 0 < step < np.inf:
        raise InputError(f"step must be above 0, not {step}.")
    sections = by_sample(adata, key)
    names = all_names(labels_of(one, key) for one in sections.values())
    if layers is not None:
        sides = [_named(layers, names, key)]
    else:
        inside = _named(border, names, key)
        sides = [inside, names.drop(inside) if against is None else _named(against, names, key)]
        if len(both := sides[0].intersection(sides[1])):
            raise InputError(f"{examples(both)} cannot be on both sides of the border.")
    positions, units, spacings = {}, set(), []
    for name, section in sections.items():
        ground = ground_of(section, key)
        positions[name] = ground.for_all_spots(_positions(ground, sides))
        units.add(ground.unit)
        spacings.append(ground.territory.spacing * ground.scale)
    lacking = [name for name, own in positions.items() if np.isnan(own).all()]
    if len(lacking) == len(sections):
        raise InputError(
            f"{' and '.join(examples(side, 12) or 'the rest' for side in sides)} share no border."
        )
    if lacking:
        progress.note(f"Left out of the gradients, without that border: {examples(lacking, 12)}.")
    if layers is not None:
        low, high, unit, step = (
            0.0,
            len(sides[0]) - 1e-6,
            LAYERS,
            step or 1 / gradients.BINS_PER_LAYER,
        )
    elif len(units) > 1:
        raise InputError(MIXED_UNITS)
    else:
        (low, high), unit = (
            gradients.usual_range(np.concatenate([*positions.values()])),
            units.pop(),
        )
        step = step or gradients.round_step(high - low, max(spacings))
    if (high - low) / step > MOST_BINS:
        raise InputError(f"A step of {step:g} {unit} gives over {MOST_BINS} bins. Raise it.")
    edges = np.arange(np.floor(low / step), np.floor(high / step) + 2) * step
    return Axis(positions, edges, unit, list(sides[0]) if unit == LAYERS else [])


def _positions(ground: Ground, sides: Sequence[pd.Index]) -> Floats:
    """One side is the layers, and two are a border's inside and outside."""
    # A name that this section lacks gets a code that no spot has.
    codes = [np.where((at := ground.names.get_indexer(side)) < 0, -2, at) for side in sides]
    where = ground.territory, ground.places, ground.codes
    if len(sides) == 1:
        return gradients.layer_depths(*where, *codes)
    return gradients.signed_distances(*where, *codes) * ground.scale


def _named(wanted: Domains | None, names: pd.Index, key: str) -> pd.Index:
    """Text may list several names with commas."""
    if isinstance(wanted, str) and wanted not in names:
        wanted = names if wanted == ALL else wanted.split(",")
    several = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    listed = [str(one).strip() for one in several]
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    found = [spellings.get(name) or spellings.get(name.casefold()) for name in listed]
    if unknown := [name for name, own in zip(listed, found, strict=True) if own is None]:
        raise InputError(
            f"There is no {key} {examples(unknown)}. Choose among {examples(names, 30)}."
        )
    return pd.Index(found, dtype="str").unique()
