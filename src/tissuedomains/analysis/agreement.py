"""How well two labellings of the same spots agree."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from tissuedomains.core.errors import InputError, examples


def score(labels: pd.Series, reference: pd.Series) -> dict[str, float]:
    """ARI and NMI over the spots that have a reference label.

    Spots without a domain count as one more group, so that leaving spots out cannot help.
    """
    from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

    listed = reference.notna().to_numpy()
    codes = pd.factorize(reference[listed])[0], pd.factorize(labels[listed])[0]
    return {
        "ari": float(adjusted_rand_score(*codes)),
        "nmi": float(normalized_mutual_info_score(*codes)),
        "n_spots": int(listed.sum()),
    }


def dice(
    labels: pd.Series,
    reference: pd.Series,
    *,
    merge: Mapping[str, str] | None = None,
    drop: Sequence[str] = (),
) -> pd.DataFrame:
    """Reference labels × found labels: twice the overlap over the sum of the two sizes.

    `merge` renames reference labels, and the spots of those in `drop` are left out.
    """
    reference = relabel(reference, merge or {}, drop)
    table = pd.crosstab(reference.astype(object), labels).rename_axis(index=None, columns=None)
    return 2 * table / np.add.outer(table.sum(axis=1).to_numpy(), table.sum(axis=0).to_numpy())


def relabel(reference: pd.Series, merge: Mapping[str, str], drop: Sequence[str]) -> pd.Series:
    """Rename some labels and blank others, whatever their letter case."""
    names = {str(name).casefold(): str(name) for name in reference.dropna().unique()}
    changes: dict[str, str | None] = {name: name for name in names.values()}
    for name, target in {**merge, **dict.fromkeys(drop)}.items():
        if name not in changes and name.casefold() not in names:
            raise InputError(
                f"The annotation has no label {name!r}. It has {examples(names.values(), 20)}."
            )
        changes[name if name in changes else names[name.casefold()]] = target and names.get(
            target.casefold(), target
        )
    changed = reference.astype(object).map(lambda label: changes.get(str(label))).astype("category")
    if changed.isna().all():
        raise InputError("Every label of the annotation was left out. Keep at least one.")
    return changed
