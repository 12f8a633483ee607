"""Find a tissue's spatial domains from its counts, coordinates and microscope image."""

import lazy_loader

# The names are those of `__init__.pyi`. They load on first use, so that `--help` is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
