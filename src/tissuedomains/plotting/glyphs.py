"""A name in a script that the font lacks is still right in SVG, the tables and the report."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_allowed = ContextVar("missing glyphs", default=False)


@contextmanager
def missing_glyphs_allowed() -> Iterator[None]:
    """Threads share the warning filters, so only the outermost block touches them."""
    if _is_allowed.get():
        yield
        return
    with warnings.catch_warnings(), _is_allowed.set(True):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield
