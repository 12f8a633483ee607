from .expression import boxes, genes, marker_heatmap, violins
from .findings import composition, enrichment, gradients, signatures, structure_sizes, structures
from .gene_links import factor_genes, factors, gene_prediction
from .maps import confidence, domains, each_domain
from .overview import channels, scores, shares, umap
from .regions import comparison, dice, morphology, patches

__all__ = [
    "boxes",
    "channels",
    "comparison",
    "composition",
    "confidence",
    "dice",
    "domains",
    "each_domain",
    "enrichment",
    "factor_genes",
    "factors",
    "gene_prediction",
    "genes",
    "gradients",
    "marker_heatmap",
    "morphology",
    "patches",
    "scores",
    "shares",
    "signatures",
    "structure_sizes",
    "structures",
    "umap",
    "violins",
]
