"""A plain form that trades a token for a cookie, so that a sign-in outlasts reloads and shared links."""

import re
import secrets
from pathlib import Path
from string import Template
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ...data.store.tokens import token_rights
from .site import COOKIE, SIGN_IN, SIGN_OUT, Site

_DAYS = 30
_PAGE = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))
_OWN_ADDRESS = re.compile(r"/(?![/\\])[^\x00-\x1f]*")  # a browser takes //name and /\name for another site


def sign_in_routes(site: Site) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        if request.method != "POST":
            return _form()
        token = parse_qs((await request.body()).decode(errors="replace")).get("token", [""])[0].strip()
        rights = await run_in_threadpool(token_rights, site.store, token)
        if rights is None:
            return _form("That token is unknown or revoked.", 401)
        if not rights.maintainer:
            return _form("That is a runner's token, which only uploads.", 403)
        onward = request.query_params.get("next", "")
        response = RedirectResponse(onward if _OWN_ADDRESS.fullmatch(onward) else "/", 303)
        # Pages that are still open with this browser's earlier cookie must end when it signs out.
        cookie = request.cookies.get(COOKIE, "")
        if cookie.partition(".")[0] != token or cookie in site.signed_out:
            await run_in_threadpool(end_sign_in, cookie)
            cookie = f"{token}.{secrets.token_hex(8)}"
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(COOKIE, cookie, max_age=_DAYS * 86400, httponly=True, secure=secure)
        return response

    def sign_out(request: Request) -> Response:
        end_sign_in(request.cookies.get(COOKIE, ""))
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    def end_sign_in(cookie: str) -> None:
        if site.visitor(cookie):
            site.signed_out.add(cookie)

    return [Route(SIGN_IN, sign_in, methods=["GET", "POST"], max_body_size=1024), Route(SIGN_OUT, sign_out)]


def _form(problem: str = "", status: int = 200) -> Response:
    return HTMLResponse(_PAGE.substitute(problem=problem), status)
