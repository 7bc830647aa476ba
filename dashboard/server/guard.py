"""The checks that every request passes, for pages, their WebSocket and the API alike."""

from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .site import COOKIE, SIGN_IN, Site, is_loopback

_OPEN_TO_ALL = ("/api/health", SIGN_IN)
_HEADERS = {
    # Pages load nothing from elsewhere, and no other site may frame them to steal a click.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def bearer_token(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def refusal(status: int, reason: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": reason}, status, headers)


class Guard:
    def __init__(self, app: ASGIApp, site: Site) -> None:
        self.app, self.site = app, site

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        async def receive_while_allowed() -> Message:
            message = await receive()
            # A page that is already open stops when its token is revoked.
            if message["type"] == "websocket.receive" and await self._refuse_without_token(connection):
                await send({"type": "websocket.close", "code": 1008})
                return {"type": "websocket.disconnect", "code": 1008}
            return message

        response = self._refuse_other_sites(connection) or await self._refuse_without_token(connection)
        if response is None:
            return await self.app(scope, receive_while_allowed, send_with_headers)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        return await response(scope, receive, send_with_headers)

    def _refuse_other_sites(self, connection: HTTPConnection) -> Response | None:
        """Guard against DNS rebinding (an unknown Host) and cross-site requests (another Origin)."""
        host, origin = connection.headers.get("host", "").lower(), connection.headers.get("origin")
        public = [name.lower() for name in self.site.settings.hosts]
        try:
            name, sender = urlsplit(f"//{host}").hostname, urlsplit(origin or "")
        except ValueError:
            return refusal(400, "The Host or Origin header is malformed.")
        if (public or is_loopback(self.site.address)) and not (is_loopback(name) or name in public or host in public):
            return refusal(400, "Unknown host name. List it under [serve] hosts in vkwatch.toml.")
        if origin is not None and sender.netloc.lower() not in (host, *public):
            return refusal(403, "Requests from other sites are refused.")
        return None

    async def _refuse_without_token(self, connection: HTTPConnection) -> Response | None:
        path = connection.scope["path"]
        private = self.site.settings.private and path not in _OPEN_TO_ALL and not path.startswith("/static/")
        if not private and not path.startswith("/_stcore/upload_file"):
            return None
        token = bearer_token(connection) or connection.cookies.get(COOKIE)
        if await run_in_threadpool(self.site.may_write, token):
            return None
        if path.startswith(("/api/", "/_stcore/")):
            return refusal(401, "This needs a valid token.", {"WWW-Authenticate": "Bearer"})
        return RedirectResponse(SIGN_IN, 303)
