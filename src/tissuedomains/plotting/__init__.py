"""Pictures of a result. Each function returns its figure, and changes no matplotlib setting."""

from tissuedomains.plotting.expression import boxes, genes, marker_heatmap, violins
from tissuedomains.plotting.gene_links import factor_genes, factors, gene_prediction
from tissuedomains.plotting.maps import confidence, domains
from tissuedomains.plotting.overview import channels, each_domain, scores, shares, umap
from tissuedomains.plotting.regions import comparison, dice, morphology, patches

__all__ = [
    "boxes",
    "channels",
    "comparison",
    "confidence",
    "dice",
    "domains",
    "each_domain",
    "factor_genes",
    "factors",
    "gene_prediction",
    "genes",
    "marker_heatmap",
    "morphology",
    "patches",
    "scores",
    "shares",
    "umap",
    "violins",
]
