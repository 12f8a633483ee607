"""The view as a figure fit for a paper."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from tissuedomains.cohort.sections import shallow
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.images.slide import COLOUR_NAMES
from tissuedomains.outputs.report.section import unit_of
from tissuedomains.plotting.colours import palette
from tissuedomains.viewer.opened import Opened
from tissuedomains.viewer.requests import FigureRequest
from tissuedomains.viewer.versions import Outcome

SCAN_PIXELS = 12e6


def drawn(
    opened: Opened, outcome: Outcome, colours: Mapping[str, str], request: FigureRequest
) -> bytes:
    """`outcome` is that of this section's rows."""
    from tissuedomains.plotting.maps import domains

    contents = opened.contents
    adata, label, layout = shallow(contents.adata), contents.key.label, contents.layout
    name, values = _column(opened, outcome, request)
    adata.obs[name] = values
    crop, grid = None, np.array([[0, 0], layout.places.max(axis=0)], float)
    grid += 4 * layout.radius * np.array([[-1], [1]])
    if request.crop:
        grid = np.reshape(request.crop, (2, 2)).clip(*grid)
        left, top, right, bottom = layout.coordinates(grid).ravel().tolist()
        crop = left, top, right, bottom
    if opened.scan:
        image, matrix = opened.scan.around(layout.coordinates(grid), SCAN_PIXELS)
        sharp = {"preview": np.asarray(image), "size": image.size, "matrix": matrix}
        adata.uns[label] = adata.uns[label] | {"image": sharp | {"channels": COLOUR_NAMES}}
    categories = getattr(values, "categories", ())
    with TemporaryDirectory() as folder:
        domains(
            adata,
            name,
            palette=[colours[one] for one in categories]
            if name == label
            else palette(len(categories)),
            title="",
            crop=crop,
            alpha=request.opacity if opened.packed["picture"] else 1,
            width=request.width,
            save=(path := Path(folder, f"view.{request.format}")),
        )
        return path.read_bytes()


def _column(
    opened: Opened, outcome: Outcome, request: FigureRequest
) -> tuple[str, pd.Categorical | Floats]:
    contents, wanted = opened.contents, request.colour_by
    kind, name = wanted.get("kind"), str(wanted.get("name"))
    if kind == "domains":
        return contents.key.label, outcome.labels.remove_unused_categories()
    if kind == "confidence":
        return "Confidence", outcome.confidence.astype(np.float32)
    for layer in contents.layers:
        if kind == "layer" and layer.name == name:
            if isinstance(layer.values, pd.Categorical):
                return name, layer.values
            return f"{name} ({layer.unit})", layer.values.clip(*layer.limits(layer.values))
    for number, pool in enumerate(contents.pools):
        if kind == "feature" and pool.assay == wanted.get("assay") and name in pool.genes:
            values = opened.feature(number, pool.genes.get_loc(name))
            return f"{name} ({unit_of(pool)})", np.where(
                values < 0, np.nan, values.clip(0, request.top)
            )
    raise InputError(f"This section has no {name!r} to draw.")
