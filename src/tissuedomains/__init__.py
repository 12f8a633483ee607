"""Find a tissue's spatial domains from its counts, coordinates and microscope image."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tissuedomains.core.errors import InputError
from tissuedomains.core.version import __version__

if TYPE_CHECKING:
    from tissuedomains import plotting as pl
    from tissuedomains.analysis.agreement import dice
    from tissuedomains.api.comparison import compare_regions
    from tissuedomains.api.conditions import compare_conditions, domain_shares
    from tissuedomains.api.domains import find_domains
    from tissuedomains.api.explain import find_markers, measure_domains, pseudobulk
    from tissuedomains.api.gene_link import link_genes, predict_genes
    from tissuedomains.api.naming import rename
    from tissuedomains.api.predicting import predict
    from tissuedomains.api.recut import recut
    from tissuedomains.api.regions import find_regions
    from tissuedomains.datasets.simulation import simulate
    from tissuedomains.readers.pictures import keep_picture
    from tissuedomains.readers.section import read
    from tissuedomains.readers.slide_grid import tile_slide

__all__ = [
    "InputError",
    "__version__",
    "compare_conditions",
    "compare_regions",
    "dice",
    "domain_shares",
    "find_domains",
    "find_markers",
    "find_regions",
    "keep_picture",
    "link_genes",
    "measure_domains",
    "pl",
    "predict",
    "predict_genes",
    "pseudobulk",
    "read",
    "recut",
    "rename",
    "simulate",
    "tile_slide",
]

# Names load on first use, so that `--help` imports no numerical library.
_MODULES = {
    "compare_regions": "api.comparison",
    "dice": "analysis.agreement",
    "find_domains": "api.domains",
    "find_regions": "api.regions",
    "link_genes": "api.gene_link",
    "predict_genes": "api.gene_link",
    "find_markers": "api.explain",
    "measure_domains": "api.explain",
    "pseudobulk": "api.explain",
    "rename": "api.naming",
    "keep_picture": "readers.pictures",
    "predict": "api.predicting",
    "compare_conditions": "api.conditions",
    "domain_shares": "api.conditions",
    "read": "readers.section",
    "recut": "api.recut",
    "simulate": "datasets.simulation",
    "tile_slide": "readers.slide_grid",
}


def __getattr__(name: str) -> Any:
    if name == "pl":
        return import_module(f"{__name__}.plotting")
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
