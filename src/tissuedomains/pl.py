"""`td.pl`: the figures, under scanpy's short name."""

from tissuedomains.plotting import *  # noqa: F403
from tissuedomains.plotting import __all__ as __all__
