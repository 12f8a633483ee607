"""One section as the report's script needs it: small arrays, and its domains at every count."""

import base64
import io
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from tissuedomains.analysis.markers import marker_table, rank_sums
from tissuedomains.api.explain import known_scale, top_markers
from tissuedomains.api.pooling import pools
from tissuedomains.core.arrays import Ints
from tissuedomains.core.keys import ResultKeys
from tissuedomains.outputs.report.levels import Levels
from tissuedomains.outputs.run import Sample
from tissuedomains.plotting.colours import palette
from tissuedomains.readers import spots
from tissuedomains.readers.pictures import picture_of
from tissuedomains.spatial.units import spot_pitch

LISTED_MARKERS = 10
EXPRESSION_BYTES = 10_000_000
MOST_GENES_SHOWN = 400


def section_view(
    sample: Sample, key: ResultKeys, cuts: Levels, most_spots: int, share: float
) -> dict[str, Any]:
    """`share` is this section's part of the page's size."""
    adata = sample.adata
    places = spots.coordinates(adata)[:, :2].astype(float)
    placed = np.flatnonzero(np.isfinite(places).all(axis=1))
    shown = np.sort(np.random.default_rng(0).permutation(placed)[:most_spots])
    origin, unit = places[shown].min(axis=0), np.ptp(places[shown], axis=0).max() / 65535
    leaves, levels = cuts.leaves, cuts.levels
    expression = _add_markers(sample, key, leaves, levels, shown, share)
    view = {
        "name": sample.name,
        "total": adata.n_obs,
        "origin": origin.tolist(),
        "unit": unit,
        "pitch": spot_pitch(places[shown]),
        "microns": known_scale(adata, key.label),
        "places": _packed(np.rint((places[shown] - origin) / unit), "<u2"),
        "barcodes": adata.obs_names[shown].tolist(),
        "leaves": _packed(leaves[shown]),
        "confidence": _packed(
            100 * adata.obs[key.confidence].fillna(0).to_numpy()[shown].round(2) + 0.5
        ),
        "levels": levels,
        "expression": expression,
    }
    if sample.reference is not None:
        reference = sample.reference.astype("category")
        names = reference.cat.categories.astype(str).tolist()
        codes = _packed(reference.cat.codes.to_numpy()[shown] + 1, "<u2")
        view["annotation"] = {"names": names, "colours": palette(len(names)), "codes": codes}
    if picture := picture_of(adata, key.label):
        file = io.BytesIO()
        Image.fromarray(picture.rgb).save(file, "JPEG", quality=80 if share > 0.1 else 50)
        source = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
        view["picture"] = {
            "source": source,
            "matrix": np.linalg.inv(picture.matrix)[:2].T.ravel().tolist(),
        }
    return view


def _add_markers(
    sample: Sample,
    key: ResultKeys,
    leaves: Ints,
    levels: list[dict[str, Any]],
    shown: Ints,
    share: float,
) -> dict[str, Any]:
    """List each domain's markers, and return the expression of the best that fit in the page."""
    expression, found = {}, pools(sample.adata, key.label)
    for pool in found:
        rows, listed = pool.rows[0], []
        sums = rank_sums(pool.expression, leaves[rows], len(levels[0]["groups"]))
        for level in levels:
            groups = pd.RangeIndex(max(level["groups"]) + 1)
            top = top_markers(
                marker_table([sums.regroup(np.array(level["groups"]))], groups, pool.genes),
                LISTED_MARKERS,
            )
            listed.append(top.assign(rank=top["rank"] * (1 if level["fitted"] else 3)))
            for row in top.itertuples():
                facts = {
                    "fold": round(row.log2_fold_change, 2),
                    "inside": round(row.share_inside, 2),
                    "outside": round(row.share_outside, 2),
                }
                level["domains"][row.domain]["markers"].append(
                    {"name": row.feature, "assay": pool.assay, **facts}
                )
        room = min(int(EXPRESSION_BYTES * share / len(found) / len(shown)), MOST_GENES_SHOWN)
        genes = pd.concat(listed).sort_values("rank", kind="stable")["feature"].unique()[:room]
        columns = pool.expression[:, pool.genes.get_indexer(genes)].tocsc()
        for number, gene in enumerate(genes):
            values = np.zeros(len(rows), np.float32)
            values[rows] = columns[:, [number]].toarray().ravel()
            top_value = float(values.max()) or 1.0
            expression[f"{pool.assay}:{gene}"] = {
                "top": top_value,
                "values": _packed(np.rint(255 * values[shown] / top_value)),
            }
    return expression


def _packed(values: NDArray[Any], dtype: str = "u1") -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()
