"""What the calls that label sections share: from their arguments to a cohort, and back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tissuedomains.api.results import clear, store
from tissuedomains.clustering.hierarchy import joined_domains
from tissuedomains.cohort.cohort import Cohort
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import Gathered, Sections, gather
from tissuedomains.cohort.tissue import Tissue
from tissuedomains.core import keys
from tissuedomains.core.arrays import Ints
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.core.settings import Settings, shared
from tissuedomains.methods.labelling import Labelling
from tissuedomains.readers import samples

SET_ASIDE = "its section was set aside"


@dataclass(frozen=True)
class Call:
    data: Sections
    gathered: Gathered
    progress: Progress

    @staticmethod
    def of(
        data: Sections,
        image: Any,
        modalities: Mapping[str, Any] | None,
        table_key: str | None,
        options: Mapping[str, Any],
        resolve: Callable[[Mapping[str, Any]], Settings],
        progress: Progress | None,
    ) -> Call:
        resolve(shared(options))
        progress = progress or WarningProgress()
        gathered = gather(data, image, modalities, options, table_key, progress)
        for section, own in zip(gathered.sections, gathered.options, strict=True):
            section.settings = resolve({**own, **section.options})
        return Call(data, gathered, progress)

    @property
    def sections(self) -> list[Section]:
        return self.gathered.sections

    def deliver(
        self, cohort: Cohort, found: Mapping[str, Labelling], key: keys.ResultKeys, *, copy: bool
    ) -> list[Any]:
        """Write each labelling where its section came from, or into copies. Returns those."""
        gathered, example = self.gathered, next(iter(found.values()))
        each = [found.get(one.name) or _unlabelled(one, example) for one in self.sections]
        targets, labellings = [section.adata for section in self.sections], each
        if gathered.owners:
            targets = [samples.copied(one) if copy else one for one in gathered.owners]
            labellings = []
            for owner, sample_key in enumerate(gathered.sample_keys):
                own = [
                    (p, one)
                    for p, one in zip(gathered.parts, each, strict=True)
                    if p.owner == owner
                ]
                rows = [part.rows for part, _ in own if part.rows is not None]
                parts = [one for _, one in own]
                labellings.append(_joined(parts, rows, sample_key) if rows else parts[0])
        for target, view in zip(targets, gathered.views, strict=False):
            # A SpatialData table gets the places and samples that its elements gave it.
            for place, names in (("obsm", [keys.SPATIAL]), ("obs", gathered.sample_keys)):
                source, held = getattr(view, place), getattr(target, place)
                for name in (name for name in names if name in source and name not in held):
                    held[name] = source[name]
        for target in targets:
            clear(target, key, self.progress)
        about = {"notes": list(self.progress.notes), "set_aside": list(cohort.aside) or None}
        with self.progress.stage("confidence"):
            for target, one in zip(targets, labellings, strict=True):
                store(target, key, replace(one, record=one.record | about), self.progress)
        return targets


def _unlabelled(section: Section, example: Labelling) -> Labelling:
    record = {name: one for name, one in example.record.items() if name not in keys.OF_ONE_SECTION}
    reasons = pd.Categorical.from_codes(np.zeros(section.adata.n_obs, np.int8), [SET_ASIDE])
    return replace(example.rows(np.zeros(0, int)), record=record, left_out=reasons, protein=None)


def _joined(parts: Sequence[Labelling], positions: Sequence[Ints], sample_key: Any) -> Labelling:
    """The labelling of one AnnData that holds several sections."""
    back = np.argsort(np.concatenate(positions))
    record = {name: one for name, one in parts[0].record.items() if name not in keys.OF_ONE_SECTION}
    if pictures := {k: v for one in parts for k, v in one.record.get(keys.PICTURES, {}).items()}:
        record[keys.PICTURES] = pictures
    proteins = [
        pd.DataFrame(index=rows) if one.protein is None else one.protein
        for one, rows in zip(parts, positions, strict=True)
    ]
    protein = pd.concat(proteins, ignore_index=True).iloc[back]
    return Labelling(
        joined_domains([one.domains for one in parts]),
        np.vstack([one.embedding for one in parts]),
        Tissue.joined([one.tissue for one in parts], positions),
        record | {"sample_key": sample_key},
        parts[0].names,
        {name: np.vstack([one.extras[name] for one in parts]) for name in parts[0].extras},
        pd.Categorical(np.concatenate([np.asarray(one.left_out, object) for one in parts])[back]),
        protein if protein.shape[1] else None,
    )
