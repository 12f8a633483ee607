"""The figures of a results folder, drawn on a thread of their own while the rest is written."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from tissuedomains import plotting as pl
from tissuedomains.api.pooling import Expression
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import shallow
from tissuedomains.core.errors import InputError
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.findings import Findings
from tissuedomains.outputs.run import FIGURES, Run
from tissuedomains.plotting.colours import colours_of
from tissuedomains.plotting.glyphs import missing_glyphs_allowed
from tissuedomains.plotting.markers import MOST_GENES, MOST_IN_A_HEAT_MAP, best_markers
from tissuedomains.readers.pictures import picture_of

type Plots = Mapping[str, Callable[..., Any]]
"""By name. Each takes the keywords of a page."""

MAPS = {"domains", "each_domain", "confidence", "marker_maps", "structures", "comparison"}
GENE_PLOTS = {"marker_heatmap", "marker_maps", "marker_violins", "marker_boxes"}
# For a cohort these would have a panel for each section and gene, so they must be named.
CROWDED = {"marker_maps", "each_domain", "channels"}


@dataclass
class Easel:
    run: Run
    thread: ThreadPoolExecutor
    progress: Progress
    drawn: set[str] = field(default_factory=set)
    _pending: list[tuple[str, Future[None]]] = field(default_factory=list)

    def draw(self, plots: Plots, sample: Section | None = None) -> None:
        """Start on those that are wanted: a sample's own, or else those of the whole run."""
        run, request = self.run, self.run.request
        is_crowded = sample is None and len(run.samples) > 1
        for name, plot in plots.items():
            if name in (request.named_plots if is_crowded and name in CROWDED else request.plots):
                stem = name.replace("domain", run.key.label)
                paths = [
                    run.path(f"{stem}.{ending}", sample, FIGURES) for ending in request.formats
                ]
                page = {**request.page, "save": paths} | (
                    {"crop": request.crop} if name in MAPS else {}
                )
                drawing = self.thread.submit(copy_context().run, _draw, plot, page)
                self._pending.append((name, drawing))
                self.drawn.add(name)

    def wait(self) -> None:
        """A usual figure that the data does not fit, such as 500 sections', stops no run."""
        request = self.run.request
        while self._pending:
            name, drawing = self._pending.pop(0)
            try:
                drawing.result()
            except InputError as error:
                if name in request.named_plots or request.genes or request.crop:
                    raise
                self.progress.note(f"The figure {name} was not drawn. {error}")


def _draw(plot: Callable[..., Any], page: Mapping[str, Any]) -> None:
    # A figure refers to itself, and would hold its section until the next collection.
    plot(**page).clear()


@contextmanager
def easel(run: Run, progress: Progress) -> Iterator[Easel]:
    thread = ThreadPoolExecutor(1)
    with missing_glyphs_allowed():
        try:
            yield (own := Easel(run, thread, progress))
            with progress.stage("figures"):
                own.wait()
        finally:
            thread.shutdown(cancel_futures=True)
    if lacking := [name for name in run.request.named_plots if name not in own.drawn]:
        progress.note(f"This result has nothing to draw as {', '.join(lacking)}.")


def frozen(sample: Section) -> Section:
    """A sample with its counts, as it is now: the other thread goes on adding to it."""
    adata = shallow(sample.adata)
    return replace(sample, adata=adata, load=lambda: adata)


def label_plots(run: Run, samples: Sequence[Section]) -> Plots:
    key, first = run.key.label, samples[0]
    names = ["domains", "each_domain", "confidence", "umap"]
    if "channels" in run.request.plots and run.task == "run" and picture_of(first.adata, key):
        names.append("channels")
    if len(samples) == 1 and run.task == "morphology":
        names += ["patches", "morphology"]
        names += ["factors", "factor_genes"] * ("factor_matrix" in first.adata.uns[key])
    plots = {name: later(name, samples, key=key) for name in names}
    if len(samples) == 1 and (reference := run.reference(first)) is not None:
        plots["dice"] = later("dice", samples, reference, key)
    return plots


def later(name: str, *arguments: Any, **keywords: Any) -> Callable[..., Any]:
    """Naming a plot imports matplotlib, which is best left to the thread that draws."""
    return lambda **page: getattr(pl, name)(*arguments, **keywords, **page)


def gene_plots(
    run: Run,
    samples: Sequence[Section],
    markers: pd.DataFrame,
    totals: Sequence[Mapping[str, Expression]],
) -> Plots:
    key, named = run.key.label, run.request.genes
    few = named or best_markers(markers, 1, MOST_GENES)
    many = named or best_markers(markers, 5, MOST_IN_A_HEAT_MAP)

    def heat_map(**page: Any) -> Any:
        from tissuedomains.plotting.expression import gene_heat_map, standardised_means

        table = standardised_means(totals, many)
        return gene_heat_map(table, key, simulated=run.is_simulated, **page)

    functions = {"marker_maps": "genes", "marker_violins": "violins", "marker_boxes": "boxes"}
    plots = {name: later(own, samples, few, key) for name, own in functions.items()}
    return {"marker_heatmap": heat_map, **plots} if few else {}


def structure_plots(run: Run, samples: Sequence[Section], table: pd.DataFrame) -> Plots:
    key = run.key.label
    style = {"simulated": run.is_simulated, "palette": colours_of(samples, key)}
    plots = {"structures": later("structures", samples, key=key)}
    if table["unit"].nunique() == 1:
        plots["structure_sizes"] = later("structure_sizes", table, **style)
    return plots


def finding_plots(run: Run, found: Findings) -> Plots:
    shown = {
        "composition": found.composition if run.is_joint else None,
        "enrichment": found.composition if run.is_joint else None,
        "signatures": found.signatures,
        "gradients": found.gradients,
    }
    return {
        name: later(name, table, simulated=run.is_simulated)
        for name, table in shown.items()
        if table is not None
    }


def share_plots(run: Run, shares: pd.DataFrame, conditions: pd.Series | None) -> Plots:
    style = {"simulated": run.is_simulated, "palette": colours_of(run.samples, run.key.label)}
    return {"shares": later("shares", shares, conditions, **style)}


def score_plots(run: Run) -> Plots:
    if len(scored := [one for one in run.samples if one.reference is not None]) < 2:
        return {}
    table = pd.DataFrame({one.name: run.scores(one) for one in scored}).T
    return {"scores": later("scores", table[["ari", "nmi"]].rename(columns=str.upper))}
