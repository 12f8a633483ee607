"""One section as the page shows it, in the report and in the viewer alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from tissuedomains.api.explain import known_scale
from tissuedomains.api.pooling import Pool, pools
from tissuedomains.cohort.section import Section
from tissuedomains.core.arrays import Floats
from tissuedomains.core.keys import ResultKeys
from tissuedomains.outputs.report.layers import Layer
from tissuedomains.outputs.report.layout import Layout
from tissuedomains.outputs.report.packing import Json, packed, packed_json
from tissuedomains.readers import spots

FACTOR_GENES = 5


@dataclass(frozen=True)
class Contents:
    """What stays the same whatever the domains."""

    sample: Section
    key: ResultKeys
    most_spots: int | None = None

    @property
    def adata(self) -> AnnData:
        return self.sample.adata

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(spots.coordinates(self.adata), self.most_spots)

    @cached_property
    def pools(self) -> list[Pool]:
        return pools(self.adata, self.key.label)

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
    def layers(self) -> list[Layer]:
        found = []
        if self.sample.reference is not None:
            found.append(Layer("Annotation", pd.Categorical(self.sample.reference)))
        if self.quality:
            found.append(Layer("Total counts", self.quality["counts"], "counts"))
        if self.factors is not None:
            for name, values in self.factors.items():
                unit = f"share of counts: {self.factor_genes.get(name, '')}".removesuffix(": ")
                found.append(Layer(name, values.to_numpy(), unit, "Gene factors"))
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
