"""What a caller's cell types, gene sets and borders say of the domains.

A result keeps its cell types and gene sets, so `rename` and `recut` need not be told them again.
"""

from dataclasses import dataclass

import pandas as pd

from tissuedomains.api.composition import cell_types_of, composition
from tissuedomains.api.gradients import Gradients, find_gradients
from tissuedomains.api.signatures import propose_names, score_signatures
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.outputs import kept
from tissuedomains.outputs.run import Run


@dataclass(frozen=True)
class Findings:
    composition: pd.DataFrame | None = None
    signatures: pd.DataFrame | None = None
    gradients: Gradients | None = None


def explain(run: Run, progress: Progress) -> Findings:
    """Also keeps in each sample what the report and later commands need."""
    request, key, first = run.request, run.key, run.samples[0].adata
    for sample in run.samples:
        # They describe the domains as they were then.
        sample.adata.uns[key.label].pop(kept.GRADIENTS, None)
    sets = request.gene_sets or kept.kept_signatures(first, key)
    if (request.gene_sets or request.axis) and not run.is_joint:
        raise InputError(
            "These sections each have their own regions, so no signature or gradient is common "
            "to them. Write one section at a time."
        )
    types = {one.name: kept.kept_cell_types(one.adata, key) for one in run.samples}
    has_types = request.cell_types is not None or all(types.values())
    if not (has_types or sets or request.axis):
        return Findings()
    with progress.stage("findings"):
        if request.cell_types is not None:
            types = dict(cell_types_of(run.samples, request.cell_types, key.label))
        for sample in run.samples:
            if own := types[sample.name]:
                kept.keep_cell_types(sample.adata, key, own)
            if sets:
                kept.keep_signatures(sample.adata, key, sets)
        return Findings(
            composition(run.samples, types, key.label) if has_types else None,
            score_signatures(run.samples, sets, key.label, progress=progress) if sets else None,
            _gradients(run, types if has_types else None, progress) if request.axis else None,
        )


def _gradients(run: Run, types: object, progress: Progress) -> Gradients | None:
    """A run cannot know its domains beforehand, so a border that they lack does not undo it."""
    try:
        found = find_gradients(
            run.samples, cell_types=types, key=run.key.label, progress=progress, **run.request.axis
        )
    except InputError as error:
        if "sample" in run.record or "input" not in run.samples[0].inputs:
            raise
        progress.note(f"No gradients were measured. {error}")
        return None
    for sample in run.samples:
        kept.keep_gradients(sample.adata, run.key, found, sample.name)
    return found


def write_findings(run: Run, found: Findings) -> None:
    if found.composition is not None:
        run.write_table(found.composition, "composition")
    if found.signatures is not None:
        run.write_table(found.signatures, "signatures")
        run.write_table(propose_names(found.signatures), "proposed_names")
    if found.gradients is not None:
        unit = found.gradients.unit
        run.write_table(found.gradients.profiles.assign(unit=unit), "gradients")
        run.write_table(found.gradients.peaks.assign(unit=unit), "gradient_peaks")
