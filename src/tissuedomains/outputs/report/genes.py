"""As many features as fit in a file that can be mailed, the best markers first."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tissuedomains.analysis.markers import RankSums, marker_statistics
from tissuedomains.api.pooling import Pool
from tissuedomains.core.arrays import Ints
from tissuedomains.outputs.report.packing import Json, packed_counts
from tissuedomains.outputs.report.section import by_row


def stored_counts(
    pool: Pool, sums: RankSums, listed: Sequence[str], shown: Ints, most_entries: float
) -> tuple[Ints | None, Json]:
    """Which features are stored, or None for all, and their counts in the shown spots.

    The `listed` features come first, and then those that differ most between the groups of `sums`.
    """
    counts, is_measured = pool.counts, pool.rows[0][shown]
    if is_measured.sum() < counts.shape[0]:
        counts = counts[(np.cumsum(pool.rows[0]) - 1)[shown[is_measured]]]
    kept = None
    if counts.nnz > most_entries:
        merits = np.nan_to_num(marker_statistics([sums])["score"]).max(axis=0)
        first = pool.genes.astype(str).get_indexer(list(dict.fromkeys(listed)))
        merits[first] = merits.max() + len(first) - np.arange(len(first))
        order = np.argsort(-merits, kind="stable")
        entries = np.bincount(counts.indices, minlength=counts.shape[1])
        kept = np.sort(order[np.cumsum(entries[order]) <= most_entries])
        counts = counts[:, kept]
    starts = counts.indptr[np.append(0, np.cumsum(is_measured))]
    rows = sparse.csr_array((counts.data, counts.indices, starts), (len(shown), counts.shape[1]))
    return kept, packed_counts(rows, by_row(pool, pool.scales, 0)[shown])
