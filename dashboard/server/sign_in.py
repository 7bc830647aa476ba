"""A plain form that trades a token for a cookie, so that a sign-in outlasts reloads and shared links."""

from pathlib import Path
from string import Template
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ...data.store.tokens import token_owner
from .site import COOKIE, SIGN_IN, Site

_DAYS = 30
_PAGE = Template(Path(__file__).with_suffix(".html").read_text(encoding="utf-8"))


def sign_in_routes(site: Site) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        if request.method != "POST":
            return HTMLResponse(_PAGE.substitute(problem=""))
        form = parse_qs((await request.body()).decode(errors="replace"))
        token = form.get("token", [""])[0].strip()
        if await run_in_threadpool(token_owner, site.store, token) is None:
            return HTMLResponse(_PAGE.substitute(problem="That token is unknown or revoked."), 401)
        response = RedirectResponse("/", 303)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(COOKIE, token, max_age=_DAYS * 86400, httponly=True, secure=secure)
        return response

    async def sign_out(_: Request) -> Response:
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    return [Route(SIGN_IN, sign_in, methods=["GET", "POST"], max_body_size=1024), Route("/sign-out", sign_out)]
