"""One section with its counts and its scan at hand."""

import weakref
from contextlib import ExitStack
from functools import cached_property

import numpy as np
import pandas as pd

from tissuedomains.api.explain import measure_domains
from tissuedomains.api.results import whole
from tissuedomains.cohort.section import Section
from tissuedomains.cohort.sections import shallow
from tissuedomains.core.arrays import Bools, Floats
from tissuedomains.core.errors import InputError
from tissuedomains.core.keys import ResultKeys
from tissuedomains.outputs.report.backdrop import stored_backdrop
from tissuedomains.outputs.report.facts import Describer
from tissuedomains.outputs.report.packing import Json
from tissuedomains.outputs.report.scan import jpeg, open_scan
from tissuedomains.outputs.report.section import Contents, by_row
from tissuedomains.viewer.requests import item

TILE = 512
TILE_QUALITY = 85
PICTURE_PIXELS = 4e6


class Opened:
    def __init__(self, section: Section, key: ResultKeys) -> None:
        self.contents = Contents(whole(section, key), key)
        stack = ExitStack()
        self.scan = stack.enter_context(open_scan(section, key.label))
        # A tile may still be on its way when another section takes this one's place.
        weakref.finalize(self, stack.close)

    @cached_property
    def packed(self) -> Json:
        contents, scan = self.contents, self.scan
        adata, label = contents.adata, contents.key.label
        image = adata.uns[label].get("image", {})
        tiles = scan and {
            "matrix": contents.layout.canvas_matrix(scan.matrix),
            "size": scan.slide.size,
            "tile": TILE,
            "levels": self._n_levels,
        }
        return contents.packed() | {
            "picture": stored_backdrop(adata, label, contents.layout, PICTURE_PIXELS),
            "scan": tiles,
            "missingScan": str(image["source"]) if image.get("is_scan") and not scan else None,
        }

    @property
    def _n_levels(self) -> int:
        return ((max(self.scan.slide.size) - 1) // TILE).bit_length() + 1 if self.scan else 0

    def tile(self, level: int, column: int, row: int) -> bytes:
        if self.scan is None:
            raise InputError("This section has no scan.")
        side = TILE << item(range(self._n_levels), level)
        width, height = self.scan.slide.size
        left, top = item(range(0, width, side), column), item(range(0, height, side), row)
        box = left, top, min(left + side, width), min(top + side, height)
        return jpeg(self.scan.region(box, 1 << level), TILE_QUALITY)

    def feature(self, assay: int, number: int) -> Floats:
        """For each row, in `unit_of` its pool. -1 where it was not measured."""
        pool = item(self.contents.pools, assay)
        item(pool.genes, number)
        return by_row(pool, pool.counts[:, [number]].toarray().ravel() * pool.scales, -1)

    def details(self, labels: pd.Categorical, confidence: Floats, is_marked: Bools) -> Json:
        adata, label = shallow(self.contents.adata), self.contents.key.label
        adata.obs[label] = labels
        codes, count = labels.codes.astype(np.int16), len(labels.categories)
        shapes = measure_domains(adata, label)
        describer = Describer(self.contents, codes, count, codes, shapes, is_marked)
        return describer.describe(np.arange(count), confidence)
