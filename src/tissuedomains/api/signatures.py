"""The user's gene sets in each domain, and the names that they suggest."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from tissuedomains.analysis.signatures import best_names, gene_weights
from tissuedomains.api.labelled import with_counts
from tissuedomains.api.pooling import (
    NO_COUNTS,
    Expression,
    expression_means,
    expression_totals,
    pools,
)
from tissuedomains.cohort.sections import Sections
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress, WarningProgress
from tissuedomains.readers.gene_sets import GeneSets, membership, read_gene_sets


def score_signatures(
    adata: Sections, signatures: GeneSets, key: str = "domain", *, progress: Progress | None = None
) -> pd.DataFrame:
    """Score sets of genes or proteins in each label of `obs[key]`.

    Parameters
    ----------
    signatures
        A file or table with the columns name and gene, a GMT file, or a dict of lists.

    Returns
    -------
    A row for each `domain` and `signature`. `score` is the mean, over the set's measured `genes`,
    of how many standard deviations the domain lies above the whole tissue.
    """
    sets = read_gene_sets(signatures)
    totals = [expression_totals(pools(one, key)) for _, one in with_counts(adata, key)]
    return signatures_of(totals, sets, progress or WarningProgress())


def signatures_of(
    sections: Sequence[Mapping[str, Expression]], sets: Mapping[str, list[str]], progress: Progress
) -> pd.DataFrame:
    """The same from each section's `expression_totals`."""
    domains = pd.Index(
        [name for one in sections for own in one.values() for name in own.groups]
    ).unique()
    if not (assays := list(expression_means(sections, domains).values())):
        raise InputError(NO_COUNTS)
    members = membership(sets, pd.Index(np.concatenate([names for names, _ in assays])), progress)
    excess = np.hstack([(one.means - one.overall) * (one.sizes > 0)[:, None] for _, one in assays])
    variances = np.concatenate([one.variances for _, one in assays])
    scores = pd.DataFrame(
        excess @ gene_weights(variances, members.to_numpy()), domains, members.columns
    )
    scores = scores[sum(one.sizes for _, one in assays) > 0]
    table = scores.stack().rename_axis(["domain", "signature"]).reset_index(name="score")
    return table.assign(genes=table["signature"].map(members.sum()))


def propose_names(scores: pd.DataFrame) -> pd.DataFrame:
    """Name each domain for its best signature, from the table of `score_signatures`.

    Returns
    -------
    A table for `rename`: `domain`, `name`, its `score`, and the `runner_up` with its score. The
    name is missing where no set is raised. A set's second domain is "name (2)", and so on.
    """
    wide = scores.pivot_table("score", "domain", "signature", sort=False)
    return best_names(wide).reset_index()
