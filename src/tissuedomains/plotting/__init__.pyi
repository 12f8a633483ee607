from .expression import boxes, genes, marker_heatmap, violins
from .gene_links import factor_genes, factors, gene_prediction
from .maps import confidence, domains, each_domain
from .overview import channels, scores, shares, umap
from .regions import comparison, dice, morphology, patches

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
