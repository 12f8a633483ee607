"""Steering a stored result with marks or marker genes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.api.guidance import marker_scores
from tissuedomains.api.labelled import all_parts, loaded
from tissuedomains.api.refiner import Refiner as Refiner
from tissuedomains.api.update import Update
from tissuedomains.clustering.seeds import marker_seeds
from tissuedomains.cohort.sections import Sections, as_list, like
from tissuedomains.core.errors import InputError, examples
from tissuedomains.core.parallel import own_threads
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.core.settings import domain_count
from tissuedomains.readers import spots
from tissuedomains.readers.gene_sets import GeneSets, read_gene_sets
from tissuedomains.readers.marks import Marks, Sample, read_marks
from tissuedomains.readers.outlines import is_geojson, read_outlines, scan_matrix
from tissuedomains.readers.samples import copied
from tissuedomains.readers.tables import read_table

MOST_NAMES = 100


def refine(
    adata: Sections,
    marks: Marks | None = None,
    *,
    markers: GeneSets | None = None,
    n_domains: int | None = None,
    key: str = "domain",
    key_added: str | None = None,
    copy: bool = False,
    progress: Progress | None = None,
) -> Any:
    """Name and correct the domains stored under `key`, without fitting again.

    A marked spot keeps its name, and tissue like it takes that name, in every section given.
    Tissue unlike any mark keeps its numbered domain.

    Parameters
    ----------
    marks
        A Series or dict of names by barcode, a column of `obs`, a table of `barcode`, `domain`
        and `sample`, files, or a dict of these by sample. They replace the result's earlier marks.
    markers
        Each name's genes: a dict, a table of `domain` and `gene`, or a file. They replace the
        result's earlier markers. Marks then correct what they give.
    n_domains
        How many domains there are in all, named and numbered. By default the marks decide.

    Writes
    ------
    obs["domain"], obs["domain_confidence"], obsm["domain_probabilities"]
        As `find_domains` does. The result's model gives the names too.
    obs["domain_marks"], obs["domain_suggested"]
        The marks, and the ranks of ten spots to mark next.
    obs["domain_unguided"], obs["domain_unnamed"]
        The domains before the marks, and before the markers if there are any.
    uns["domain"]["guided"]
        The accuracy on strokes left out, the modalities' weights, and the missing genes.

    `key_added` replaces `domain` in these names.
    """
    progress, count = progress or WarningProgress(), domain_count(n_domains)
    sets = None if markers is None else read_gene_sets(markers)
    with progress.stage("guiding"), own_threads():
        given = _read(marks, adata, key, progress) if _is_given(marks) else None
        refiner = Refiner(adata, key, progress)
        used = refiner.marks if given is None else _usable(given, refiner)
        _check_names([*used.dropna().unique(), *(sets or ())], refiner)
        base, found, about = refiner.base, None, None
        if sets:
            found, about = _by_markers(sets, adata, refiner, count)
            base = found.next_base
        if found is None or used.notna().any():
            found = refiner.update(used, base, n_domains=count, numbers_may_be_names=True)
        if count and len(found.names) != count:
            progress.note(f"The marks leave {len(found.names)} domains, not the {count} asked for.")
        targets = [copied(one) if copy else one for one in as_list(adata)]
        refiner.store(found, targets, key_added, about)
    return like(adata, targets) if copy else None


def check_guidance(marks: Sequence[Path] | None = None, markers: GeneSets | None = None) -> None:
    """Refuse files that cannot be read, before a fit. Barcodes and genes are matched after it."""
    for path in marks or ():
        read_outlines(path) if is_geojson(path) else read_table(path)
    if markers is not None:
        read_gene_sets(markers)


def _is_given(marks: Marks | None) -> bool:
    return marks is not None and not (isinstance(marks, list | tuple) and not marks)


def _read(marks: Marks, adata: Sections, key: str, progress: Progress) -> pd.Categorical:
    sections, parts = as_list(adata), all_parts(adata, key)
    starts = np.cumsum([0, *(one.n_obs for one in sections)])
    column = _column(marks, adata, key) if isinstance(marks, str) else None
    if isinstance(marks, pd.Series) and len(sections) == 1:
        column = marks if marks.index.equals(sections[0].obs_names) else None
    if isinstance(marks, np.ndarray | pd.Categorical) and marks.shape == (starts[-1],):
        column = pd.Series(marks)
    if column is not None:
        # Rows stand in for barcodes, which repeat between sections.
        rows = pd.RangeIndex(len(column))
        return read_marks(column.set_axis(rows), {"": Sample(rows, np.zeros((0, 2)))}, progress)
    samples, positions = {}, []
    for part in parts:
        own = sections[part.owner]
        rows = np.arange(own.n_obs) if part.rows is None else part.rows
        places = spots.coordinates(own)[rows]
        samples[part.name] = Sample(own.obs_names[rows], places, scan_matrix(own, key))
        positions.append(starts[part.owner] + rows)
    return read_marks(marks, samples, progress)[np.argsort(np.concatenate(positions))]


def _column(name: str, adata: Sections, key: str) -> pd.Series | None:
    """A column of `obs`, which only some sections need have. None if `name` is a file's."""
    if Path(name).expanduser().is_file():
        return None
    frames = [one.obs for one in as_list(adata)]
    if not any(name in obs for obs in frames):
        frames = [one.obs for one in loaded(adata, key)]
    if not any(name in obs for obs in frames):
        raise InputError(
            f"{name!r} is neither a file nor a column of obs, which has {examples(frames[0], 12)}."
        )
    return pd.concat([obs.get(name, pd.Series(None, obs.index, object)) for obs in frames])


def _usable(marks: pd.Categorical, refiner: Refiner) -> pd.Categorical:
    usable = marks.copy()
    usable[refiner.base.labels < 0] = np.nan
    if n_lost := marks.notna().sum() - usable.notna().sum():
        refiner.progress.note(f"{n_lost:,} marks are on left-out spots, and are not used.")
    if n_dropped := (refiner.marks.notna() & marks.isna()).sum():
        refiner.progress.note(
            f"These marks replace the earlier ones, so {n_dropped:,} spots are no longer marked."
        )
    return usable


def _check_names(names: list[str], refiner: Refiner) -> None:
    if not (distinct := list(dict.fromkeys(names))):
        raise InputError("Nothing guides the domains. Give marks, marker genes or both.")
    if len(distinct) == 1 and distinct[0] not in refiner.base.names:
        raise InputError(
            f"There is only one name, {distinct[0]!r}, and guiding needs at least two. Add a "
            "second region, or use rename to name a domain as it is."
        )
    if len(distinct) > MOST_NAMES:
        raise InputError(
            f"There are {len(distinct):,} names ({examples(distinct)}), and the limit is "
            f"{MOST_NAMES}. Give all the spots of a region the same name."
        )


def _by_markers(
    sets: Mapping[str, list[str]], adata: Sections, refiner: Refiner, count: int | None
) -> tuple[Update, dict[str, Any]]:
    scores, missing = marker_scores(adata, refiner.key.label, sets, refiner.progress)
    seeds = np.full(len(scores), -1)
    seeds[refiner.rows] = marker_seeds(
        refiner.evidence, scores.to_numpy()[refiner.rows], refiner.stored.graph
    )
    if seeds.max() < 0:
        raise InputError(
            f"The genes of {examples(sets, 8)} mark no region here. Choose others, or use marks."
        )
    seeded = pd.Categorical.from_codes(seeds, scores.columns)
    found = refiner.update(
        seeded, refiner.unnamed, n_domains=count, numbers_may_be_names=True, are_fixed=False
    )
    if silent := [name for name in scores if name not in found.names[: found.n_named]]:
        refiner.progress.note(
            f"The genes of {examples(silent, 8)} mark no region of their own, so no domain has "
            "that name."
        )
    # Names may hold a slash, which the keys of an .h5ad file may not.
    listed = [f"{name}: {', '.join(genes)}" for name, genes in sets.items()]
    return found, {
        "markers": listed,
        "missing_genes": missing or None,
        "silent_names": silent or None,
    }
