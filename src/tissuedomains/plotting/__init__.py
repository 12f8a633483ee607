"""Pictures of a result. Each function returns its figure, and changes no matplotlib setting."""

from tissuedomains.plotting.maps import confidence, domains

__all__ = ["confidence", "domains"]
