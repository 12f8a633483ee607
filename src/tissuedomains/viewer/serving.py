"""Starting the viewer: a port on this machine, its address, and the browser."""

import os
import socket
import sys
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

import uvicorn

from tissuedomains.core.errors import InputError
from tissuedomains.core.options import File
from tissuedomains.viewer.guard import Guard
from tissuedomains.viewer.routes import application
from tissuedomains.viewer.workspace import Workspace

HOST = "127.0.0.1"


def view(folder: File, *, port: int = 0, open_browser: bool = True) -> None:
    """Explore, correct and name a result's domains in the browser, until Ctrl+C.

    Edits are kept in the folder's `edits/` as they are made. Its results are never changed.

    Parameters
    ----------
    folder
        A results folder, or one `result.h5ad`.
    port
        The port on this machine. By default a free one.
    open_browser
        Open the address as well as print it.
    """
    with serving(Path(folder).expanduser(), port) as (address, one_time_address, thread):
        print(f"The viewer is at {address}\nPress Ctrl+C to stop it.", flush=True)
        if open_browser and _has_screen():
            Thread(target=webbrowser.open, args=[one_time_address], daemon=True).start()
        with suppress(KeyboardInterrupt):
            while thread.is_alive():
                thread.join(0.5)


@contextmanager
def serving(folder: Path, port: int = 0) -> Iterator[tuple[str, str, Thread]]:
    """Yield the page's address, one that leads there once, and the server's thread.

    In its own thread it also runs inside a notebook, which has an event loop already.
    """
    with _listening(port) as listener, Workspace(folder) as workspace:
        guard = Guard(application(workspace))
        config = uvicorn.Config(
            guard, log_config=None, access_log=False, lifespan="off", ws="none", proxy_headers=False
        )
        server = uvicorn.Server(config)
        thread = Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        root = f"http://{HOST}:{listener.getsockname()[1]}"
        try:
            yield f"{root}/{guard.token}/", f"{root}/{guard.ticket}", thread
        finally:
            server.should_exit = True
            thread.join()


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Port {port} cannot be used ({error}). Choose another, or leave --port out."
        ) from None
    # Connections inherit this. Without it, every small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _has_screen() -> bool:
    """Without one, Python would start a text browser in the user's terminal."""
    return sys.platform != "linux" or any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
