"""Files for other viewers: QuPath, TissUUmaps, Loupe Browser and Xenium Explorer."""

import json

import numpy as np
import pandas as pd
from PIL import Image

from tissuedomains.analysis.geometry import Territory
from tissuedomains.cohort.section import Section
from tissuedomains.outputs.geojson import annotations
from tissuedomains.outputs.run import Run
from tissuedomains.outputs.tables import as_text, write_csv
from tissuedomains.plotting.colours import colours_of
from tissuedomains.readers import spots
from tissuedomains.readers.outlines import scan_matrix
from tissuedomains.readers.pictures import picture_of
from tissuedomains.spatial.transforms import apply

BLANK_SIDE = 1000
# Look-alikes of the characters that HTML gives a meaning.
MARKUP = str.maketrans("<>&\"'", "\u2039\u203a\uff06\u201d\u2019")


def write_exports(run: Run, sample: Section, ground: Territory) -> None:
    labels = sample.adata.obs[run.key.label]
    labelled = labels.dropna()
    write_csv(
        pd.DataFrame({"Barcode": labelled.index, run.key.label: labelled.array}),
        run.path("loupe.csv", sample),
    )
    groups = pd.DataFrame({"cell_id": labelled.index, "group": labelled.array})
    write_csv(groups, run.path("xenium_explorer.csv", sample))
    colours = colours_of(sample.adata, run.key.label)
    # In the pixels of the scan that was given, and otherwise in the spots' coordinates.
    matrix = scan_matrix(sample.adata, run.key.label)
    outlines = annotations(ground, colours, np.eye(3) if matrix is None else matrix)
    run.path("qupath.geojson", sample).write_text(outlines, encoding="utf-8")
    _write_tissuumaps(run, sample, colours)


def _write_tissuumaps(run: Run, sample: Section, colours: dict[str, str]) -> None:
    """A project that stands alone: a picture, and the spots in its pixels."""
    adata, label = sample.adata, run.key.label
    labels = adata.obs[label].dropna()
    places = spots.coordinates(adata)[adata.obs[label].notna(), :2].astype(float)
    if picture := picture_of(adata, label):
        pixels, places = picture.rgb, apply(picture.matrix, places)
    else:
        pixels = np.full((BLANK_SIDE, BLANK_SIDE, 3), 255, np.uint8)
        places = BLANK_SIDE * (
            0.05 + 0.9 * (places - places.min(axis=0)) / np.ptp(places, axis=0).max()
        )
    layer, table = run.path("tissuumaps.jpg", sample), run.path("tissuumaps.csv", sample)
    Image.fromarray(pixels).save(layer, quality=90)
    # TissUUmaps puts these names into its page as HTML.
    shown = labels.cat.rename_categories(lambda name: name.translate(MARKUP))
    x, y = places.round(2).T
    write_csv(pd.DataFrame({"x": x, "y": y, label: shown.array}), table)
    names = as_text(shown.cat.categories)
    header = {
        "X": "x",
        "Y": "y",
        "gb_col": label,
        "cb_gr_dict": json.dumps(dict(zip(names, colours.values(), strict=True))),
    }
    by_group = {
        "cb_gr": True,
        "cb_gr_dict": True,
        "cb_gr_rand": False,
        "cb_gr_key": False,
        "shape_gr": False,
        "shape_fixed": True,
    }
    markers = {
        "title": f"Show the {label}s",
        "name": label,
        "uid": label,
        "path": table.name,
        "autoLoad": True,
    }
    markers |= {
        "expectedHeader": header | {"shape_fixed": "disc", "scale_factor": 2},
        "expectedRadios": by_group,
    }
    project = {
        "schemaVersion": "1.3",
        "filename": sample.name.translate(MARKUP),
        "layers": [{"name": layer.name, "tileSource": layer.name + ".dzi"}],
        "markerFiles": [markers],
    }
    run.path("tissuumaps.tmap", sample).write_text(json.dumps(project, indent=2), encoding="utf-8")
