"""The migration from model format 1, which releases 0.2.0 and 0.3.0 wrote."""

from typing import Any

import numpy as np

from tissuedomains.core.arrays import Floats
from tissuedomains.embedding.components import Projection

# Those releases had these in their code.
SHARPNESS, FEWEST_COMPONENTS = 6.0, 8


def migrated(stored: Any) -> dict[str, Any]:
    """From its tree of arrays to that of a present `Model`."""
    old = _without_kinds(stored)
    strands = old["fusion"]["strands"]
    for name, strand in strands.items():
        encoder, before = strand["encoder"], None
        if name in old["reducers"]:
            strand["reducer"] = old["reducers"][name]
        else:
            strand["reducer"], before = old["image"], Projection(**old["image"].pop("projection"))
        if "projection" in encoder:
            own = Projection(**encoder["projection"])
        else:
            first = before or Projection(**strand["reducer"]["projection"])
            own = Projection.first_columns(first.loadings.shape[1], len(encoder["mean"]))
        encoder["projection"] = vars(own.after(before))
        if (steps := encoder.pop("steps", None)) is not None:
            encoder["fine_steps"] = np.maximum(steps - 1, 0)
            encoder["coarse_steps"] = encoder["fine_steps"] + steps
        strand["filler"]["mix"] = None
    if "voters" in (clusters := old["classifier"]["clusters"]):
        width = sum(strand["components"] for strand in strands.values())
        old["classifier"]["clusters"] = _consensus(clusters["voters"], clusters["offsets"], width)
    kept = {name: old[name] for name in ("record", "resolution", "atlas", "classifier", "names")}
    return kept | {"strands": strands, "states": None}


def _consensus(voters: list[Any], offsets: Floats, width: int) -> dict[str, Any]:
    """Its voters voted for the domains themselves, so each domain is one leaf."""
    for voter in voters:
        view = voter["view"]
        voter["view"] = {
            "scale": "coarse" if view["coarse"] else "fine",
            "width": max(round(view["share"] * width), FEWEST_COMPONENTS),
            "flattening": view["flattening"],
        }
    slopes = SHARPNESS * np.eye(len(offsets), dtype=np.float32)
    leaves = {"slopes": slopes, "offsets": SHARPNESS * offsets}
    return {"voters": voters, "leaves": leaves, "branches": np.arange(len(offsets)), "tree": None}


def _without_kinds(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: _without_kinds(one) for name, one in tree.items() if name != "$kind"}
    return [_without_kinds(one) for one in tree] if isinstance(tree, list) else tree
