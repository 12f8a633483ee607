"""Lets through only requests from the page that the viewer itself opened."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since a tunnel may change it.
LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Serves `app` under a secret first part of the path.

    A cookie would not do: browsers send those to every port of the machine.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self.token = secrets.token_urlsafe(24)
        self.ticket: str | None = secrets.token_urlsafe(24)
        """Leads to the page once. Other users can read the browser's command line."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._diversion(scope) or self._app
        await app({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _diversion(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if not LOOPBACK.fullmatch(host):
            return PlainTextResponse("The viewer answers only at 127.0.0.1 or localhost.", 403)
        if origin not in (None, f"http://{host}"):
            return PlainTextResponse("The viewer answers only its own page.", 403)
        given, slash, _ = scope["path"].removeprefix("/").partition("/")
        if _is_secret(given, self.token):
            return None if slash else RedirectResponse(f"/{self.token}/")
        if self.ticket and _is_secret(given, self.ticket):
            self.ticket = None
            return RedirectResponse(f"/{self.token}/")
        return PlainTextResponse("Open the whole address that tissuedomains view printed.", 403)


def _is_secret(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode())
