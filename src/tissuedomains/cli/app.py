"""The `tissuedomains` command. It parses, calls the public API and prints.

`td`'s names load on first use, so numerical libraries load only once there is work to do.
"""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer
from typer import Option

import tissuedomains as td
from tissuedomains.cli.finding import cortex, demo, morphology, predict, run
from tissuedomains.cli.options import Grouped, expanded
from tissuedomains.cli.revising import compare, plot, recut, refine, rename, view

OBJECTS_BETWEEN_COLLECTIONS = 20_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (run, view, refine, predict, morphology, recut, rename, plot, compare, demo, cortex):
    app.command(cls=Grouped)(expanded(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tissuedomains {td.__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find a tissue's spatial domains from its counts, coordinates and microscope image."""


def _freeze() -> None:
    # Triton, which PyTorch loads, would report its frozen objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    # A scheduler's stop then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports make many objects and no garbage. Searching them, now and at exit, is slow.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_freeze)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="tissuedomains")
