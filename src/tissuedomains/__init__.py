"""Find a tissue's spatial domains from its counts, coordinates and microscope image."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tissuedomains.core.errors import InputError
from tissuedomains.core.version import __version__

if TYPE_CHECKING:
    from tissuedomains import plotting as pl
    from tissuedomains.analysis.agreement import dice
    from tissuedomains.datasets.simulation import simulate
    from tissuedomains.readers.section import read
    from tissuedomains.readers.slide_grid import tile_slide
    from tissuedomains.workflows.comparison import compare_regions
    from tissuedomains.workflows.conditions import compare_conditions, domain_shares
    from tissuedomains.workflows.domains import find_domains
    from tissuedomains.workflows.explain import find_markers, measure_domains, pseudobulk
    from tissuedomains.workflows.gene_link import link_genes, predict_genes
    from tissuedomains.workflows.naming import rename
    from tissuedomains.workflows.pictures import keep_picture
    from tissuedomains.workflows.predicting import predict
    from tissuedomains.workflows.recut import recut
    from tissuedomains.workflows.regions import find_regions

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
    "compare_regions": "workflows.comparison",
    "dice": "analysis.agreement",
    "find_domains": "workflows.domains",
    "find_regions": "workflows.regions",
    "link_genes": "workflows.gene_link",
    "predict_genes": "workflows.gene_link",
    "find_markers": "workflows.explain",
    "measure_domains": "workflows.explain",
    "pseudobulk": "workflows.explain",
    "rename": "workflows.naming",
    "keep_picture": "workflows.pictures",
    "predict": "workflows.predicting",
    "compare_conditions": "workflows.conditions",
    "domain_shares": "workflows.conditions",
    "read": "readers.section",
    "recut": "workflows.recut",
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
