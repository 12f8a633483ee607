"""How gene factors relate to regions, to single genes and to morphology."""

import numpy as np
import pandas as pd

from tissuedomains.analysis.prediction import Fold
from tissuedomains.core.arrays import Floats, Sparse
from tissuedomains.embedding.scaling import column_moments

TOP_GENES = 10
# A gene seen in fewer spots matches some small factor by chance.
FEWEST_SPOTS = 10


def inside_and_outside(values: Floats, labels: pd.Series) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Labels × columns: the mean of `values` among a label's spots, and among the others."""
    groups = pd.DataFrame(values, dtype=float).groupby(
        labels.astype("category").array, observed=True
    )
    sums, sizes = groups.sum(), groups.size()
    sums.index = sizes.index = sums.index.astype(str)
    return sums.div(sizes, axis=0), (sums.sum() - sums).div(
        (len(values) - sizes).clip(lower=1), axis=0
    )


def relative_activity(activities: Floats, labels: pd.Series) -> pd.DataFrame:
    inside, outside = inside_and_outside(activities, labels)
    matrix = (inside - outside) / (inside + outside)
    return matrix.set_axis([str(number + 1) for number in matrix.columns], axis=1)


def correlations(expression: Sparse, patterns: Floats) -> Floats:
    """Genes × patterns Pearson r."""
    centred = patterns - patterns.mean(axis=0)
    spreads = np.outer(np.sqrt(column_moments(expression)[1]), centred.std(axis=0, ddof=1))
    return expression.T @ centred / (len(patterns) - 1) / np.where(spreads > 1e-12, spreads, np.inf)


def factor_genes(
    expression: Sparse,
    genes: pd.Index,
    activities: Floats,
    labels: pd.Series,
    morphology: Floats,
    fold: Fold | None,
) -> pd.DataFrame:
    """The genes most like each factor, and their correlation with its region's best feature.

    That feature is signed to be high in the region. Everything is chosen on the fold's training
    spots, and `r_morphology` is measured on its test spots. Without a fold it is NaN.
    """
    train = fold[0] if fold else np.ones(len(labels), bool)
    to_features = np.full((len(genes), morphology.shape[1]), np.nan)
    if fold:
        to_features = correlations(expression[fold[1]], morphology[fold[1]])
    inside, outside = inside_and_outside(morphology[train], labels[train])
    contrasts = (inside - outside) / (morphology[train].std(axis=0) + 1e-12)
    regions = relative_activity(activities[train], labels[train]).idxmax()
    to_factors = correlations(chosen := expression[train], activities[train])
    common = np.flatnonzero(chosen.count_nonzero(axis=0) >= FEWEST_SPOTS)
    tables = []
    for number, (factor, region) in enumerate(regions.items()):
        feature = int(contrasts.loc[region].abs().argmax())
        sign = 1 if contrasts.loc[region, feature] >= 0 else -1
        top = common[np.argsort(-to_factors[common, number])[:TOP_GENES]]
        columns = {
            "factor": factor,
            "region": region,
            "gene": genes[top],
            "r_factor": to_factors[top, number],
            "feature": feature + 1,
            "sign": sign,
            "r_morphology": sign * to_features[top, feature],
        }
        tables.append(pd.DataFrame(columns))
    joined = pd.concat(tables, ignore_index=True)
    return joined.set_axis(joined.index.astype(str))
