"""One section as the page shows it, in the report and in the viewer alike."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.analysis.signatures import spot_scores
from tissuedomains.api.explain import known_scale
from tissuedomains.api.pooling import Pool, pools
from tissuedomains.cohort.section import Section
from tissuedomains.core.arrays import Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.core.progress import Progress
from tissuedomains.outputs.kept import GRADIENTS, kept_cell_types, kept_signatures
from tissuedomains.outputs.report.layers import Layer
from tissuedomains.outputs.report.layout import Layout
from tissuedomains.outputs.report.packing import Json, packed, packed_json
from tissuedomains.readers import spots
from tissuedomains.readers.cell_types import CellTypes
from tissuedomains.readers.gene_sets import membership

FACTOR_GENES = 5
# A library of gene sets is scored whole, but only so many can be mapped.
MOST_LAYERS = 50


@dataclass(frozen=True)
class Contents:
    """What stays the same whatever the domains."""

    sample: Section
    key: ResultKeys
    most_spots: int | None = None
    known_pools: Sequence[Pool] | None = None

    @property
    def adata(self) -> AnnData:
        return self.sample.adata

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(spots.coordinates(self.adata), self.most_spots)

    @cached_property
    def pools(self) -> Sequence[Pool]:
        return self.known_pools or pools(self.adata, self.key.label)

    @cached_property
    def quality(self) -> dict[str, Floats]:
        """Each row's counts, features and mitochondrial share, in the first assay."""
        if not self.pools:
            return {}
        pool = self.pools[0]
        found = {"counts": pool.counts.sum(axis=1), "features": np.diff(pool.counts.indptr)}
        if (genes := pool.genes.str.upper().str.startswith("MT-")).any():
            found["mitochondrial"] = pool.counts @ genes.astype(np.float32) / found["counts"]
        return {name: by_row(pool, values, np.nan) for name, values in found.items()}

    @cached_property
    def factors(self) -> pd.DataFrame | None:
        """Rows × gene factors: each one's share of a spot's counts."""
        if (shares := self.adata.obsm.get(self.key.factors)) is None:
            return None
        return pd.DataFrame(shares, columns=[f"Factor {n + 1}" for n in range(shares.shape[1])])

    @cached_property
    def factor_genes(self) -> dict[str, str]:
        if (table := self.adata.uns[self.key.label].get("factor_genes")) is None:
            return {}
        genes = table.groupby("factor", observed=True)["gene"]
        return {f"Factor {factor}": ", ".join(own[:FACTOR_GENES]) for factor, own in genes}

    @cached_property
    def cell_types(self) -> CellTypes | None:
        return kept_cell_types(self.adata, self.key)

    @cached_property
    def signatures(self) -> pd.DataFrame | None:
        """Rows × sets: the score of each, in the assay that measures most of its genes."""
        sets = kept_signatures(self.adata, self.key)
        scores: dict[str, tuple[int, Floats]] = {}
        for pool in self.pools if sets else ():
            with suppress(InputError):
                members = membership(sets, pool.genes, Progress())
                values = spot_scores(pool.expression, members.to_numpy())
                for name, own, size in zip(members, values.T, members.sum(), strict=True):
                    if name not in scores or size > scores[name][0]:
                        scores[name] = size, by_row(pool, own, np.nan)
        return pd.DataFrame({name: own for name, (_, own) in scores.items()}) if scores else None

    def cell_type_layer(self, name: str) -> str:
        return "Cell types" if self._has_one_type_each else f"Share of {name}"

    def signature_layer(self, name: str) -> str | None:
        is_mapped = self.signatures is not None and name in self.signatures.columns[:MOST_LAYERS]
        return f"{name} score" if is_mapped else None

    @cached_property
    def _has_one_type_each(self) -> bool:
        return self.cell_types is not None and np.diff(self.cell_types.amounts.indptr).max() <= 1

    def _cell_type_layers(self, types: CellTypes) -> list[Layer]:
        totals = types.amounts.sum(axis=1)
        codes = np.where(totals > 0, types.amounts.argmax(axis=1), -1)
        commonest = Layer("Cell types", pd.Categorical.from_codes(codes, types.names))
        if self._has_one_type_each:
            return [commonest]
        shares = types.amounts.toarray().T / np.where(totals > 0, totals, np.nan)
        each = (
            Layer(self.cell_type_layer(name), own, "share of the spot", "Cell types")
            for name, own in zip(types.names, shares, strict=True)
        )
        return [replace(commonest, unit="the commonest in each spot"), *each]

    @cached_property
    def layers(self) -> list[Layer]:
        found = []
        if self.sample.reference is not None:
            found.append(Layer("Annotation", pd.Categorical(self.sample.reference)))
        if self.quality:
            found.append(Layer("Total counts", self.quality["counts"], "counts"))
        if self.cell_types:
            found += self._cell_type_layers(self.cell_types)
        gradient = self.adata.uns[self.key.label].get(GRADIENTS)
        if gradient is not None and self.key.position in self.adata.obs:
            name = "Depth" if len(gradient["layers"]) else "Distance from the border"
            found.append(
                Layer(name, self.adata.obs[self.key.position].to_numpy(), gradient["unit"])
            )
        if self.signatures is not None:
            for name, values in self.signatures.items():
                if layer := self.signature_layer(name):
                    found.append(
                        Layer(layer, values.to_numpy(), "standard deviations", "Signatures")
                    )
        if self.factors is not None:
            for name, values in self.factors.items():
                about = "share of counts", "Gene factors", self.factor_genes.get(name)
                found.append(Layer(name, values.to_numpy(), *about))
        return found

    def packed(self) -> Json:
        layout, reasons = self.layout, self.adata.obs.get(self.key.left_out)
        microns = known_scale(self.adata, self.key.label)
        left_out = {} if reasons is None else reasons.value_counts().to_dict()
        return {
            "places": packed(layout.places, "uint16"),
            "extent": layout.places.max(axis=0).tolist(),
            "radius": layout.radius,
            "microns": microns and microns / float(layout.matrix[0, 0]),
            "layers": [layer.packed(layout.shown) for layer in self.layers],
            "assays": [
                {
                    "name": pool.assay,
                    "unit": unit_of(pool),
                    "features": packed_json(pool.genes.astype(str).tolist()),
                }
                for pool in self.pools
            ],
            "leftOut": [[reason, count] for reason, count in left_out.items() if count],
        }


def unit_of(pool: Pool) -> str:
    kind = "intensity" if pool.assay == "metabolite" else "counts"
    return kind if (pool.scales == 1).all() else f"{kind} per 10,000"


def by_row(pool: Pool, values: Floats, missing: float) -> Floats:
    """From a value for each spot of a section's pool to one for each of its rows."""
    full = np.full(len(pool.rows[0]), missing, np.float32)
    full[pool.rows[0]] = values
    return full
