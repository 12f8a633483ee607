"""The migration from model format 1, which releases 0.2.0 and 0.3.0 wrote."""

from typing import Any

from tissuedomains.embedding.components import Projection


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
    kept = {name: old[name] for name in ("record", "resolution", "atlas", "classifier", "names")}
    return kept | {"strands": strands}


def _without_kinds(tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: _without_kinds(one) for name, one in tree.items() if name != "$kind"}
    return [_without_kinds(one) for one in tree] if isinstance(tree, list) else tree
