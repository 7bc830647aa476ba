"""The routes under /api. docs/api.md describes them."""

import asyncio
import errno
import io
import logging
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ...data import bundle
from ...data.errors import VkwatchError
from ...data.model.bisections import Bisection
from ...data.model.record import Record
from ...data.store.bisections import list_bisections, save_bisection
from ...data.store.database import DiskFull, StoreError
from ...data.store.ingest import add_runs
from ...data.store.queries import list_series, newest_runs
from ...data.store.results import series_history
from ...data.store.selection import FILTERS, Selection
from ...data.store.tokens import token_owner
from ...jobs.changes.current import current_changes
from .guard import bearer_token, refusal
from .limits import RateLimit, read_body
from .site import Site

MAX_PAGE = 1000
MAX_BISECTION_BYTES = 2**20
_UPLOADS_AT_ONCE = 2  # unpacked at one time, which bounds memory

T = TypeVar("T")

_log = logging.getLogger("vkwatch")


class Query(Record, frozen=True, forbid_unknown_fields=True):
    """A request's parameters, other than its filters."""

    limit: Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)] = 100
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**31)] = 0
    full: bool = False

    def page(self, items: list[T]) -> list[T]:
        return items[self.offset : self.offset + self.limit]


def api(site: Site) -> Starlette:
    store, settings = site.store, site.settings
    rate, unpacking = RateLimit(settings.requests_per_minute), asyncio.Semaphore(_UPLOADS_AT_ONCE)

    async def health(_: Request) -> Response:
        return _json({"status": "ok", "bundle_version": bundle.VERSION})

    async def uploader_of(request: Request) -> str:
        rate.check(request)
        uploader = await run_in_threadpool(token_owner, store, bearer_token(request))
        if uploader is None:
            reason = "An upload needs the header `Authorization: Bearer TOKEN`, with a valid token."
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        return uploader

    async def upload(request: Request) -> Response:
        uploader = await uploader_of(request)
        body = await read_body(request, settings.max_upload_mib * 2**20)
        async with unpacking:
            return await run_in_threadpool(store_upload, body, uploader)

    def store_upload(body: bytes, uploader: str) -> Response:
        runs = list(bundle.read_bundle(io.BytesIO(body), settings.max_unpacked_mib * 2**20))
        added = add_runs(store, runs, uploader)
        return _json({"runs": len(runs), "new_runs": added.runs, "new_measurements": added.measurements})

    async def upload_bisection(request: Request) -> Response:
        uploader = await uploader_of(request)
        try:
            bisection = msgspec.json.decode(await read_body(request, MAX_BISECTION_BYTES), type=Bisection)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise HTTPException(400, f"Not a bisection: {error}") from error
        await run_in_threadpool(save_bisection, store, msgspec.structs.replace(bisection, uploader=uploader))
        return _json({"id": bisection.id})

    def runs(selection: Selection, query: Query) -> object:
        return newest_runs(store, selection, query.limit, query.offset)

    def series(selection: Selection, query: Query) -> object:
        return query.page(list(list_series(store, selection).values()))

    def one_series(_: Selection, _query: Query, id: str) -> object:
        for found in list_series(store, Selection(series=[id])).values():
            return msgspec.to_builtins(found) | {"points": series_history(store, found.id)}
        raise HTTPException(404, "No series has this id.")

    def changes(selection: Selection, query: Query) -> object:
        found = current_changes(store)
        if selection != Selection():
            wanted = {series.id for series in list_series(store, selection).values()}
            found = [change for change in found if any(shift.series.id in wanted for shift in change.shifts)]
        return [change if query.full else change.as_json() for change in query.page(found)]

    def bisections(_: Selection, query: Query) -> object:
        return query.page(list_bisections(store))

    def reading(answer: Callable[..., object]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            rate.check(request)
            parameters: dict[str, Any] = dict(request.query_params)
            selection = Selection(**{name: parameters.pop(name, None) for name in FILTERS})
            try:
                query = msgspec.convert(parameters, Query, strict=False)
            except msgspec.ValidationError as error:
                raise HTTPException(400, f"Bad query: {error}") from error
            return await run_in_threadpool(lambda: _json(answer(selection, query, **request.path_params)))

        return endpoint

    return Starlette(
        routes=[
            Route("/health", health),
            Route("/upload", upload, methods=["POST"]),
            Route("/runs", reading(runs)),
            Route("/series", reading(series)),
            Route("/series/{id}", reading(one_series)),
            Route("/changes", reading(changes)),
            Route("/bisections", reading(bisections)),
            Route("/bisections", upload_bisection, methods=["POST"]),
        ],
        exception_handlers=dict.fromkeys((HTTPException, VkwatchError, OSError, ClientDisconnect, Exception), explain),
    )


def explain(_: Request, error: Exception) -> Response:
    """An error as JSON. The details of a fault in the server go only to its log, since they name its paths."""
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail, dict(error.headers or {}))
        case bundle.BundleTooLarge():
            return refusal(413, str(error))
        case StoreError() | OSError():
            _log.error("%s", error)
            if isinstance(error, DiskFull) or getattr(error, "errno", None) == errno.ENOSPC:
                return refusal(507, "The server's disk is full. Nothing was stored.")
            return refusal(503, "The server cannot use its store now. Nothing was stored.")
        case VkwatchError() | ClientDisconnect():
            return refusal(400, str(error))
        case _:
            return refusal(500, "The server failed. Its log says why.")


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
