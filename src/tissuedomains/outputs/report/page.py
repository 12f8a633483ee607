"""`report.html`: one file that works offline."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader
from matplotlib import colormaps

from tissuedomains.analysis.agreement import score
from tissuedomains.api.explain import Shapes
from tissuedomains.api.pooling import molecules
from tissuedomains.cohort.exclusion import mitochondrial_share
from tissuedomains.core import keys
from tissuedomains.outputs.report.levels import Levels
from tissuedomains.outputs.report.methods import methods
from tissuedomains.outputs.report.view import section_view
from tissuedomains.outputs.run import Run, Sample

# A screen has fewer pixels than this for the map, so more spots would add only bytes.
MOST_SPOTS = 250_000
SHALLOW, MITOCHONDRIAL, UNSURE = 1 / 3, 2.0, 0.5


Section = tuple[dict[str, Any], dict[str, Any]]
"""What the script needs of a section, and what the page's tables do."""


def report_section(run: Run, sample: Sample, levels: Levels, shapes: Shapes) -> Section:
    share = 1 / len(run.samples)
    view = section_view(sample, run.key, levels, int(MOST_SPOTS * share), share)
    return view, _summary(sample, view, shapes, run.key)


def write_report(
    run: Run, parts: Sequence[Section], cohort: Mapping[str, Any], notes: Sequence[str]
) -> None:
    record, (views, sections) = run.samples[0].adata.uns[run.key.label], zip(*parts, strict=True)
    paragraph, references = methods(
        run.task, record, any(view["expression"] for view in views), cohort.get("tests", [])
    )
    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        label=run.key.label,
        sections=sections,
        data={
            "views": views,
            "ramp": colormaps["viridis"](np.arange(256), bytes=True)[:, :3].tolist(),
        },
        simulated=run.is_simulated,
        cohort=cohort,
        notes=list(dict.fromkeys([*record["notes"], *notes])),
        methods=paragraph,
        references=references,
    )
    run.path("report.html").write_text(page, encoding="utf-8")


def _summary(
    sample: Sample, view: dict[str, Any], shapes: Shapes, key: keys.ResultKeys
) -> dict[str, Any]:
    labels = sample.adata.obs[key.label]
    by_spot = pd.DataFrame({"confidence": sample.adata.obs[key.confidence]})
    if counts := next(iter(molecules(sample.adata, key.label).values()), None):
        by_spot.loc[counts.present, "counts"] = counts.values.sum(axis=1)
        by_spot.loc[counts.present, "features"] = np.diff(counts.values.indptr)
        if (mitochondrial := mitochondrial_share(counts)) is not None:
            by_spot["mitochondrial"] = mitochondrial
    medians, overall = by_spot.groupby(labels, observed=True).median(), by_spot.median()
    domains = []
    for domain in next(level for level in view["levels"] if level["fitted"])["domains"]:
        if not domain["spots"]:
            continue
        own = medians.loc[domain["name"]].dropna()
        doubts = {
            "few counts": own.get("counts", np.inf) < SHALLOW * overall.get("counts", 0),
            "many mitochondrial counts": own.get("mitochondrial", 0)
            > max(MITOCHONDRIAL * overall.get("mitochondrial", 0), 0.1),
            "low confidence": own["confidence"] < UNSURE,
        }
        area = shapes.domains.loc[domain["name"], "area"]
        size = (
            f"{area / 1e6:,.3g} mm²"
            if shapes.unit == "µm"
            else f"{area / shapes.domains['area'].sum():.0%}"
        )
        domains.append(
            domain
            | own.to_dict()
            | {"area": size, "doubts": [name for name in doubts if doubts[name]]}
        )
    left_out = sample.adata.obs.get(key.left_out)
    return {
        "name": sample.name,
        "total": sample.adata.n_obs,
        "shown": len(view["barcodes"]),
        "domains": domains,
        "annotation": view.get("annotation"),
        "scores": None if sample.reference is None else score(labels, sample.reference),
        "left_out": {} if left_out is None else left_out.value_counts().to_dict(),
    }
