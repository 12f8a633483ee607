"""Placing a section on an image without fitting any domains."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from tissuedomains.core.progress import Progress
from tissuedomains.core.settings import Settings
from tissuedomains.modalities.scan import Section, sight
from tissuedomains.spatial.graph import neighbour_graph


def sighted(adata, image=None, **settings):
    """The record of the image that would be used, or None, and the notes."""
    places, progress = np.asarray(adata.obsm["spatial"], float), Progress()
    graph, counts = neighbour_graph(places, 6), sparse.csr_array(adata.X)
    depths = counts.sum(axis=1)
    logged = np.log1p(counts[:, :200].toarray() / depths[:, None] * 1000)
    leading = np.linalg.svd(logged - logged.mean(axis=0), full_matrices=False)[0][:, :10]
    guides = np.column_stack([np.log1p(depths), graph.smoother @ leading])
    section = Section(adata, np.arange(adata.n_obs), places, lambda: (graph, guides))
    with sight(section, image, 2, replace(Settings(), **settings), progress) as found:
        return found and found.record(), " ".join(progress.notes)
