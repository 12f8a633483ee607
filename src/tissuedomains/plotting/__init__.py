"""Figures of a result, sized for print. Each function returns its figure.

None changes a matplotlib setting or the AnnData. `page.Page` lists the keywords that all take.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
