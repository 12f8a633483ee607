"""Find a tissue's spatial domains from its counts, coordinates and microscope image."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tissuedomains.core.errors import InputError
from tissuedomains.core.version import __version__

if TYPE_CHECKING:
    from tissuedomains import plotting as pl
    from tissuedomains.datasets.simulation import simulate
    from tissuedomains.readers.section import read
    from tissuedomains.workflows.domains import find_domains
    from tissuedomains.workflows.recut import recut

__all__ = ["InputError", "__version__", "find_domains", "pl", "read", "recut", "simulate"]

# Names load on first use, so that `--help` imports no numerical library.
_MODULES = {
    "find_domains": "workflows.domains",
    "read": "readers.section",
    "recut": "workflows.recut",
    "simulate": "datasets.simulation",
}


def __getattr__(name: str) -> Any:
    if name == "pl":
        return import_module(f"{__name__}.plotting")
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
