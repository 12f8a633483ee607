"""The error that users can act on."""

import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

# The modules that each extra of pyproject.toml brings.
EXTRAS = {
    "conditions": ("pydeseq2",),
    "dask": ("distributed",),
    "networks": ("torch", "timm", "transformers", "huggingface_hub"),
    "registration": ("cv2",),
    "umap": ("umap",),
}


class InputError(ValueError):
    """A file or an option cannot be used. The message names the cause and the fix."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report a library's failure to parse `path` as the user's file being unreadable."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except Exception as error:  # Parsers raise many unrelated types on a damaged file.
        raise InputError(
            f"{path} cannot be read as {kind} ({error}). "
            "Check that it is the right file and that it was copied in full."
        ) from error


def examples(values: Iterable[object], limit: int = 3) -> str:
    """Quote the first few values for a message."""
    shown = [repr(str(value)) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", …" if len(shown) > limit else "")


def require_extra(extra: str, purpose: str) -> None:
    """Stop with the install command if an extra is missing. Nothing is imported."""
    if missing := [name for name in EXTRAS[extra] if find_spec(name) is None]:
        python = shlex.quote(sys.executable)
        # An environment that uv made has no pip.
        pip = f"{python} -m pip install" if find_spec("pip") else f"uv pip install -p {python}"
        raise InputError(
            f"{purpose} needs the extra {extra!r}, but {missing[0]} is not installed. "
            f"Install it with: {pip} 'tissuedomains[{extra}]'"
        )
