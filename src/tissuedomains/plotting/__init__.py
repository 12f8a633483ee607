"""Pictures of a result. Each function returns its figure, and changes no matplotlib setting."""

from tissuedomains.plotting.gene_links import factor_genes, factors, gene_prediction
from tissuedomains.plotting.maps import confidence, domains
from tissuedomains.plotting.regions import comparison, dice, morphology, patches

__all__ = [
    "comparison",
    "confidence",
    "dice",
    "domains",
    "factor_genes",
    "factors",
    "gene_prediction",
    "morphology",
    "patches",
]
