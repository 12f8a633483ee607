"""Everything beyond the labels: tables, figures, exports and the report.

Each sample's counts are loaded once, and only one sample's are in memory at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from scipy import sparse

from tissuedomains.analysis.agreement import dice
from tissuedomains.analysis.markers import RankSums, rank_sums
from tissuedomains.analysis.totals import Totals, group_sums, members_of
from tissuedomains.api.explain import Shapes, Tallies, Tally, markers_of, measure_domains
from tissuedomains.api.pooling import Expression, Pool, pools, shared_assays
from tissuedomains.api.structures import structures_of
from tissuedomains.cohort.section import Section
from tissuedomains.core.progress import Progress
from tissuedomains.embedding.scaling import with_data
from tissuedomains.outputs import figures
from tissuedomains.outputs.cohort import write_cohort
from tissuedomains.outputs.exports import write_exports
from tissuedomains.outputs.figures import Easel
from tissuedomains.outputs.findings import explain, write_findings
from tissuedomains.outputs.morphology import Comparison, with_counts, write_morphology
from tissuedomains.outputs.report.levels import Levels, levels_of
from tissuedomains.outputs.report.page import SectionPart, report_section, write_report
from tissuedomains.outputs.run import TABLES, Run, write_anndata


@dataclass(frozen=True)
class Summary:
    """What is kept of a sample once its own files are written."""

    tables: dict[str, pd.DataFrame]
    """Those that the samples have in common, by name."""
    tallies: Tallies
    totals: Mapping[str, Expression]
    report: SectionPart


def write_details(
    run: Run, comparisons: Sequence[Comparison], progress: Progress
) -> dict[str, Any]:
    """Returns more entries for `run.json`."""
    extra, cohort, count = {}, {}, len(run.samples)
    with figures.easel(run := with_counts(run), progress) as easel:
        if run.task == "morphology":
            extra = write_morphology(run, comparisons, easel, progress)
        write_findings(run, findings := explain(run, progress))
        easel.draw(figures.finding_plots(run, findings))
        summaries = _write_samples(run, easel, progress)
        with progress.stage("writing"):
            tables = _write_tables(run, summaries)
        if count > 1 and run.is_joint:
            tallies = {
                one.name: own.tallies for one, own in zip(run.samples, summaries, strict=True)
            }
            easel.draw(figures.label_plots(run, run.samples))
            easel.draw(figures.structure_plots(run, run.samples, tables["structures"]))
            with progress.stage("markers"):
                if (markers := _markers(list(tallies.values()))) is not None:
                    totals = [one.totals for one in summaries]
                    easel.draw(figures.gene_plots(run, run.samples, markers, totals))
                    run.write_table(markers.rename(columns={"domain": run.key.label}), "markers")
            cohort = write_cohort(run, tallies, tables["structures"], easel, progress)
        easel.draw(figures.score_plots(run))
        with progress.stage("report"):
            write_report(run, [one.report for one in summaries], cohort, progress.notes)
    return extra


def _write_samples(run: Run, easel: Easel, progress: Progress) -> list[Summary]:
    summaries, count = [], len(run.samples)
    groups = [run.samples] if run.is_joint else [[sample] for sample in run.samples]
    # This is lazy, so that a lone section's maps are under way before it starts.
    levels = (own for group in groups for own in levels_of(group, run.key))
    for number, light in enumerate(run.samples, start=1):
        which = f" ({number} of {count})" * (count > 1)
        with progress.stage("reading", which):
            sample = run.whole(light)
        summaries.append(_write_sample(run, sample, levels, easel, progress, which))
        light.adata.obs[run.key.structure] = sample.adata.obs[run.key.structure].array
        if count > 1:
            with progress.stage("figures", which):
                easel.wait()
    return summaries


def _write_sample(
    run: Run,
    sample: Section,
    each_levels: Iterator[Levels],
    easel: Easel,
    progress: Progress,
    which: str,
) -> Summary:
    adata, label = sample.adata, run.key.label
    is_drawn, is_alone = run.has_sample_figures, len(run.samples) == 1 or not run.is_joint
    if is_drawn:
        shown = [figures.frozen(sample)]
        easel.draw(figures.label_plots(run, shown), sample)
    with progress.stage("report", which):
        levels = next(each_levels)
    with progress.stage("markers", which):
        found = pools(adata, label)
        # One ranking, by the finest domains of the report's slider, serves every count.
        sums = [
            rank_sums(one.expression, levels.leaves[one.rows[0]], levels.n_leaves) for one in found
        ]
        tallies, totals = {}, {}
        for pool, own in zip(found, sums, strict=True):
            tallies[pool.assay] = _tally(pool, own.regroup(levels.groups), summed=not is_alone)
            totals[pool.assay] = _totals(pool, tallies[pool.assay])
        markers = _markers([tallies]) if is_drawn or is_alone else None
        if is_drawn and markers is not None:
            easel.draw(figures.gene_plots(run, shown, markers, [totals]), sample)
        if is_alone and markers is not None:
            run.write_table(markers.rename(columns={"domain": label}), "markers", sample)
    with progress.stage("shapes and exports", which):
        shapes = measure_domains(adata, label)
        tables = _shape_tables(run, sample, shapes)
        if is_drawn and run.wants("structures", "structure_sizes"):
            easel.draw(
                figures.structure_plots(run, [figures.frozen(sample)], tables["structures"]), sample
            )
        _write_spot_details(run, sample, shapes)
        if found:
            _write_structure_counts(run, sample, tables["structures"], found[0])
        write_exports(run, sample, shapes.territory)
    with progress.stage("report", which):
        report = report_section(run, sample, levels, shapes, pools=found, sums=sums)
    with progress.stage("writing", which):
        write_anndata(run, sample)
    return Summary(tables, tallies, totals, report)


def _tally(pool: Pool, ranks: RankSums, *, summed: bool) -> Tally:
    """Only a cohort's pseudobulk needs the summed counts."""
    codes, names = pool.labels.cat.codes.to_numpy(), pool.labels.cat.categories
    counts = group_sums(pool.counts, codes, len(names)) if summed else np.empty((0, 0))
    return Tally(names, pool.genes, ranks, counts)


def _totals(pool: Pool, tally: Tally) -> Expression:
    """The ranking has summed all but the squares."""
    values, ranks = pool.expression, tally.ranks
    squares = with_data(values, np.square(values.data)).sum(axis=0)
    totals = Totals(ranks.sizes, ranks.values, squares, ranks.detections.sum(axis=0))
    return Expression(tally.labels, pool.genes, totals)


def _markers(tallies: Sequence[Tallies]) -> pd.DataFrame | None:
    return markers_of(tallies) if shared_assays(tallies) else None


def _shape_tables(run: Run, sample: Section, shapes: Shapes) -> dict[str, pd.DataFrame]:
    adata, key = sample.adata, run.key
    tables = {
        "areas": shapes.domains.reset_index().assign(unit=shapes.unit),
        "borders": shapes.borders.assign(unit=shapes.unit),
        "structures": structures_of(adata, shapes, sample.name, key.label),
    }
    if (reference := run.reference(sample)) is not None:
        matrix = dice(adata.obs[key.label], reference).reset_index(names="annotation")
        run.write_table(matrix, "dice", sample)
    return tables


def _write_tables(run: Run, summaries: Sequence[Summary]) -> dict[str, pd.DataFrame]:
    """A cohort's have the rows of every sample."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for sample, summary in zip(run.samples, summaries, strict=True):
        for name, table in summary.tables.items():
            if len(run.samples) > 1 and "sample" not in table:
                table.insert(0, "sample", sample.name)
            parts.setdefault(name, []).append(table)
    tables = {name: pd.concat(own, ignore_index=True) for name, own in parts.items()}
    for name, table in tables.items():
        run.write_table(table, name)
    return tables


def _write_spot_details(run: Run, sample: Section, shapes: Shapes) -> None:
    obs, key = sample.adata.obs, run.key
    obs[key.border_distance] = shapes.border_distance
    details = {
        "barcode": obs.index,
        "border_distance": shapes.border_distance.array,
        "unit": pd.Categorical.from_codes(np.zeros(len(obs), np.int8), [shapes.unit]),
        "left_out": obs[key.left_out].array if key.left_out in obs else np.nan,
        "structure": obs[key.structure].array,
    }
    if key.position in obs:
        details["position"] = obs[key.position].array
    run.write_table(pd.DataFrame(details), "spot_details", sample)


def _write_structure_counts(run: Run, sample: Section, table: pd.DataFrame, pool: Pool) -> None:
    codes = sample.adata.obs[run.key.structure].cat.codes.to_numpy()[pool.rows[0]]
    members = members_of(codes, len(table)).astype(np.float32)
    # In other types than theirs, the product would copy the counts.
    members.indices, members.indptr = sparse.safely_cast_index_arrays(members, np.int32)
    counts = (members @ pool.counts).tocoo()
    columns = {
        "structure": counts.row + 1,
        "feature": pa.DictionaryArray.from_arrays(counts.col, pool.genes.tolist()),
        "count": counts.data,
    }
    parquet.write_table(pa.table(columns), run.path("structure_counts.parquet", sample, TABLES))
