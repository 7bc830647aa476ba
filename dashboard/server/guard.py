"""The checks that every request passes, for pages, their WebSocket and the API alike."""

import asyncio
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from ...data.store.tokens import token_rights
from .site import COOKIE, SIGN_IN, SIGN_OUT, Site, is_loopback, sign_in_address

RUNNER = "vkwatch.runner"  # in a request's scope: the Rights of a runner that asks a private server

_OPEN_TO_ALL = ("/api/health", SIGN_IN, SIGN_OUT)
_RECHECK_SECONDS = 5  # how soon a page that nobody touches ends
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

        response = self._refuse_other_sites(connection) or await self._refuse_without_token(connection)
        if scope["type"] == "http":
            return await (response or self.app)(scope, receive, send_with_headers)
        if response:
            return await send({"type": "websocket.close", "code": 1008})
        if self.site.settings.private or await self._is_signed_in(connection):
            receive = self._while_signed_in(connection, receive, send)
        return await self.app(scope, receive, send)

    def _while_signed_in(self, page: HTTPConnection, receive: Receive, send: Send) -> Receive:
        """An open page's messages, until its visitor signs out or the token is revoked. Then it is sent away."""

        async def checked() -> Message:
            while True:
                try:
                    message = await asyncio.wait_for(receive(), _RECHECK_SECONDS)
                except TimeoutError:
                    message = None
                if (message is None or message["type"] == "websocket.receive") and not await self._is_signed_in(page):
                    redirect = ForwardMsg()
                    redirect.auth_redirect.url = "/"
                    await send({"type": "websocket.send", "bytes": redirect.SerializeToString()})
                    await send({"type": "websocket.close", "code": 1008})
                    return {"type": "websocket.disconnect", "code": 1008}
                if message:
                    return message

        return checked

    async def _is_signed_in(self, connection: HTTPConnection) -> bool:
        credential = bearer_token(connection) or connection.cookies.get(COOKIE)
        return await run_in_threadpool(self.site.visitor, credential) is not None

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
        dropping_files = path.startswith("/_stcore/upload_file") and not self.site.is_personal
        if not (private or dropping_files) or await self._is_signed_in(connection):
            return None
        if path.startswith("/api/"):
            # The API shows a runner only what its nights need.
            connection.scope[RUNNER] = await run_in_threadpool(token_rights, self.site.store, bearer_token(connection))
            if connection.scope[RUNNER]:
                return None
        if path.startswith(("/api/", "/_stcore/")):
            return refusal(401, "This needs a valid token.", {"WWW-Authenticate": "Bearer"})
        query = connection.url.query
        return RedirectResponse(sign_in_address(f"{path}?{query}" if query else path), 303)
