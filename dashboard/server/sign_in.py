"""A plain form that trades a token for a cookie, so that a sign-in outlasts reloads and shared links."""

from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from ...data.store.tokens import token_owner
from .limits import read_body
from .site import COOKIE, SIGN_IN, Site

_DAYS = 30
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Sign in to vkwatch</title>
<style>
:root {{ color-scheme: light dark }}
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 26rem; margin: 18vh auto; padding: 0 1rem }}
input, button {{ font: inherit; padding: .5rem .75rem; box-sizing: border-box; margin-top: .5rem }}
input {{ width: 100% }}
</style>
<h1>Sign in to vkwatch</h1>
<p>Whoever runs this server makes a token with <code>vkwatch token create NAME</code>.</p>
<form method="post">
<label>Token <input name="token" type="password" autocomplete="current-password" autofocus required></label>
<p role="alert"><strong>{problem}</strong></p>
<button>Sign in</button>
</form>
"""


def sign_in_routes(site: Site) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        if request.method != "POST":
            return HTMLResponse(_PAGE.format(problem=""))
        form = parse_qs((await read_body(request, 1024)).decode(errors="replace"))
        token = form.get("token", [""])[0].strip()
        if await run_in_threadpool(token_owner, site.store, token) is None:
            return HTMLResponse(_PAGE.format(problem="That token is unknown or revoked."), 401)
        response = RedirectResponse("/", 303)
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(COOKIE, token, max_age=_DAYS * 86400, httponly=True, secure=secure)
        return response

    async def sign_out(_: Request) -> Response:
        response = RedirectResponse("/", 303)
        response.delete_cookie(COOKIE)
        return response

    return [Route(SIGN_IN, sign_in, methods=["GET", "POST"]), Route("/sign-out", sign_out)]
