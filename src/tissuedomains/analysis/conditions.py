"""Tests between conditions, in which a replicate is a sample or a donor."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError, examples, require_extra
from tissuedomains.core.parallel import n_threads

FEWEST_REPLICATES = 2
# A gene is tested if two replicates have this many counts of it.
FEWEST_COUNTS = 5
# Of a log area: outlines are not known to better than about 1%.
LEAST_SIZE_VARIANCE = 1e-4
GENE_COLUMNS = {
    "baseMean": "mean_count",
    "log2FoldChange": "log2_fold_change",
    "stat": "score",
    "pvalue": "p_value",
}


@dataclass(frozen=True)
class Design:
    """A row for each replicate."""

    conditions: pd.Series
    control: str
    adjustments: pd.DataFrame
    """Numbers or categories: the donor of a paired design, and covariates."""

    def among(self, replicates: pd.Index) -> Design:
        return Design(self.conditions[replicates], self.control, self.adjustments.loc[replicates])

    @property
    def others(self) -> list[str]:
        return [name for name in self.conditions.unique() if name != self.control]

    def matrix(self) -> pd.DataFrame:
        """Of full rank. The last columns are the conditions other than the control."""
        sizes = self.conditions.value_counts().reindex([self.control, *self.others], fill_value=0)
        if len(sizes) < 2:
            raise InputError(f"Every sample has the condition {self.control!r}.")
        if (sizes < FEWEST_REPLICATES).any():
            raise InputError(
                f"Each condition needs {FEWEST_REPLICATES} replicates, and "
                f"{examples(sizes.index[sizes < FEWEST_REPLICATES])} has fewer. A replicate is a "
                "donor (see --donor), or a sample if there are no donors."
            )
        columns = [np.ones(len(self.conditions))]
        for _, values in self.adjustments.items():
            is_number = pd.api.types.is_numeric_dtype(values)
            scaled = [(values - values.mean()) / (values.std() or 1)] if is_number else []
            for column in scaled or [values == level for level in values.unique()]:
                # A donor's age, say, is already in the donor's own column.
                columns += [column] * _adds_rank(columns, column)
        for name in self.others:
            if not _adds_rank(columns, self.conditions == name):
                raise InputError(
                    f"The condition {name!r} cannot be told apart from "
                    f"{examples(self.adjustments)}."
                )
            columns.append(self.conditions == name)
        if len(columns) >= len(self.conditions):
            raise InputError("There are too few replicates for so many covariates.")
        return pd.DataFrame(np.column_stack(columns), self.conditions.index).add_prefix("x")


def _adds_rank(columns: list[np.ndarray], column: pd.Series) -> bool:
    return bool(np.linalg.matrix_rank(np.column_stack([*columns, column])) > len(columns))


def shares_of(spots: pd.DataFrame) -> pd.DataFrame:
    return spots.div(spots.sum(axis=1), axis=0)


def compare_shares(spots: pd.DataFrame, design: Design) -> pd.DataFrame:
    """On the arcsine root of each share. Takes replicates × domains."""
    shares = shares_of(spots)
    tests = t_tests(np.arcsin(np.sqrt(shares)), shares, design, (0.25 / spots.sum(axis=1)).mean())
    return adjusted(tests.rename(columns={"value": "share", "control_value": "control_share"}))


def compare_numbers(numbers: pd.DataFrame, areas: pd.Series, design: Design) -> pd.DataFrame:
    """On the root of each domain's structures per area. Takes replicates × domains."""
    densities = numbers.div(areas, axis=0)
    return t_tests(np.sqrt(densities), densities, design, (0.25 / areas).mean())


def compare_sizes(areas: pd.Series, design: Design) -> pd.DataFrame:
    """On each replicate's mean log area. Takes one domain's areas, by replicate."""
    logged = np.log(areas).groupby(level=0)
    means, own = logged.mean().to_frame(areas.name), design.among(logged.mean().index)
    within = np.nan_to_num(logged.var().mean())
    tests = t_tests(
        means, means, own, max(within * (1 / logged.size()).mean(), LEAST_SIZE_VARIANCE)
    )
    return tests.assign(value=np.exp(tests["value"]), control_value=np.exp(tests["control_value"]))


def t_tests(
    values: pd.DataFrame, shown: pd.DataFrame, design: Design, least_variance: float | Floats
) -> pd.DataFrame:
    """Of each condition, in a linear model of each column of replicates × domains `values`.

    Replicates cannot agree better than counting allows, which `least_variance` gives. The table
    has each condition's mean of `shown`.
    """
    from scipy.special import stdtr

    matrix, observed = design.matrix().to_numpy(), values.to_numpy()
    inverse, freedom = np.linalg.inv(matrix.T @ matrix), matrix.shape[0] - matrix.shape[1]
    effects = inverse @ matrix.T @ observed
    variances = np.square(observed - matrix @ effects).sum(axis=0) / freedom
    variances = np.maximum(variances, least_variance)
    means, tables = shown.groupby(design.conditions).mean(), []
    for column, name in enumerate(design.others, start=-len(design.others)):
        scores = effects[column] / np.sqrt(variances * inverse[column, column])
        about = {"domain": values.columns, "condition": name, "control": design.control}
        found = {"value": means.loc[name].array, "control_value": means.loc[design.control].array}
        p_values = 2 * stdtr(freedom, -np.abs(scores))
        tables.append(pd.DataFrame(about | found | {"score": scores, "p_value": p_values}))
    return pd.concat(tables)


def compare_genes(counts: pd.DataFrame, design: Design) -> pd.DataFrame:
    """DESeq2's Wald test. Takes replicates × genes summed counts."""
    require_extra("conditions", "Testing genes between conditions")
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.default_inference import DefaultInference
    from pydeseq2.ds import DeseqStats

    matrix, tables = design.matrix(), []
    counts = counts.loc[:, (counts >= FEWEST_COUNTS).sum() >= FEWEST_REPLICATES].round().astype(int)
    if not (counts > 0).all().any():
        raise InputError("No gene is seen in every replicate.")
    # Starting processes takes longer than fitting a small panel.
    options = {"inference": DefaultInference(n_cpus=min(n_threads(), counts.shape[1] // 1000 + 1))}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # It warns of few replicates and of a flat trend, and handles both.
        warnings.simplefilter("ignore")
        fit = DeseqDataSet(counts=counts, metadata=matrix, design=matrix, quiet=True, **options)
        fit.deseq2()
        for column, name in enumerate(design.others, start=-len(design.others)):
            contrast = np.eye(matrix.shape[1])[column]
            tests = DeseqStats(fit, contrast, independent_filter=False, quiet=True, **options)
            tests.summary()
            found = tests.results_df[list(GENE_COLUMNS)].rename(columns=GENE_COLUMNS)
            about = {"feature": found.index, "condition": name, "control": design.control}
            tables.append(pd.DataFrame(about, found.index).join(found))
    return pd.concat(tables)


def adjusted(tests: pd.DataFrame) -> pd.DataFrame:
    """By Benjamini and Hochberg, over every test in the table."""
    from scipy.stats import false_discovery_control

    tests = tests.reset_index(drop=True).assign(p_adjusted=np.nan)
    if len(done := tests["p_value"].dropna()):
        tests.loc[done.index, "p_adjusted"] = false_discovery_control(done)
    return tests
