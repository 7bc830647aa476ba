"""The routes under /api. docs/api.md describes them."""

import asyncio
import errno
import io
import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import limits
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
from ...data.model.changes import Change
from ...data.model.record import Record
from ...data.model.series import Series
from ...data.privacy import scrubbed
from ...data.store.bisections import list_bisections, save_bisection
from ...data.store.database import DiskFull, StoreError
from ...data.store.ingest import add_runs
from ...data.store.queries import list_series, newest_runs
from ...data.store.receipts import series_sent_by
from ...data.store.results import series_history
from ...data.store.selection import FILTERS, Selection
from ...data.store.tokens import Rights, token_rights
from ...data.text import format_bytes, listed
from ...jobs.changes.current import current_changes
from .guard import RUNNER, bearer_token, refusal
from .site import Site

MAX_BISECTION_BYTES = 2**20
_UPLOADS_AT_ONCE = 2  # unpacked at one time, which bounds memory

T = TypeVar("T")


class Query(Record, frozen=True, forbid_unknown_fields=True):
    """A request's parameters, other than its filters."""

    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 100
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**31)] = 0
    full: bool = False
    ops: bool = False

    def page(self, items: list[T]) -> list[T]:
        return items[self.offset : self.offset + self.limit]


def api(site: Site) -> Starlette:
    store, settings = site.store, site.settings
    unpacking, analysing = asyncio.Semaphore(_UPLOADS_AT_ONCE), threading.Lock()
    rate = limits.RateLimitItemPerMinute(settings.requests_per_minute)
    limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())

    def check_rate(request: Request) -> None:
        address = request.client.host if request.client else ""
        if not limiter.hit(rate, address):
            wait = math.ceil(limiter.get_window_stats(rate, address).reset_time - time.time())
            reason = f"More than {rate.amount} requests in a minute. Try again in {wait} s."
            raise HTTPException(429, reason, {"Retry-After": str(wait)})

    async def health(_: Request) -> Response:
        """It needs no thread, so it answers however many requests wait for the store."""
        return _json({"status": "ok", "bundle_version": bundle.VERSION})

    async def uploader_of(request: Request) -> Rights:
        check_rate(request)
        uploader = await run_in_threadpool(token_rights, store, bearer_token(request))
        if uploader is None:
            reason = "An upload needs the header `Authorization: Bearer TOKEN`, with a valid token."
            raise HTTPException(401, reason, {"WWW-Authenticate": "Bearer"})
        return uploader

    async def upload(request: Request) -> Response:
        uploader = await uploader_of(request)
        body = io.BytesIO(await _read_body(request, settings.max_upload_mib * 2**20))
        async with unpacking:
            runs = await run_in_threadpool(list, bundle.read_bundle(body, settings.max_unpacked_mib * 2**20))
            _check_machines(uploader, {run.machine for run in runs})
            added = await run_in_threadpool(add_runs, store, runs, uploader.name)
        return _json({"runs": len(runs), "new_runs": added.runs, "new_measurements": added.measurements})

    async def upload_bisection(request: Request) -> Response:
        uploader = await uploader_of(request)
        try:
            bisection = msgspec.json.decode(await _read_body(request, MAX_BISECTION_BYTES), type=Bisection)
        except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
            raise HTTPException(400, f"Not a bisection: {error}") from error
        _check_machines(uploader, {bisection.machine})
        await run_in_threadpool(save_bisection, store, msgspec.structs.replace(bisection, uploader=uploader.name))
        return _json({"id": bisection.id})

    def selected_series(selection: Selection) -> list[Series]:
        found = list(list_series(store, selection).values())
        if selection.uploader is None:
            return found
        sent = series_sent_by(store, selection.uploader)
        return [series for series in found if series.id in sent]

    def selected_changes(selection: Selection) -> list[Change]:
        with analysing:  # requests that arrive together share one analysis
            found = current_changes(store, skip_import=True)
        if selection == Selection():
            return found
        wanted = {series.id for series in selected_series(selection)}
        return [change for change in found if any(s.series.id in wanted for s in change.shifts)]

    def runs(selection: Selection, query: Query) -> object:
        return scrubbed(newest_runs(store, selection, query.limit, query.offset))  # an older rule may have missed some

    def series(selection: Selection, query: Query) -> object:
        _refuse_runner(selection)
        found = selected_series(selection)
        if not (query.ops or selection.benchmark):  # ops outnumber the rest about 25 to 1
            found = [series for series in found if not series.op]
        return query.page(found)

    def one_series(selection: Selection, _: Query, id: str) -> object:
        _refuse_runner(selection)
        for found in list_series(store, Selection(series=[id])).values():
            return msgspec.to_builtins(found) | {"points": series_history(store, found.id)}
        raise HTTPException(404, "No series has this id.")

    def changes(selection: Selection, query: Query) -> object:
        return [change if query.full else change.as_json() for change in query.page(selected_changes(selection))]

    def bisections(selection: Selection, query: Query) -> object:
        found = list_bisections(store)
        if selection.uploader is not None:
            ids = {id for change in selected_changes(selection) for id in change.ids}
            found = [one for one in found if one.change in ids or one.uploader == selection.uploader]
        return query.page(found)

    def reading(answer: Callable[..., object]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            check_rate(request)
            parameters: dict[str, Any] = dict(request.query_params)
            selection = Selection(**{name: parameters.pop(name, None) for name in FILTERS})
            if runner := request.scope.get(RUNNER):
                selection = replace(selection, uploader=runner.name)
            try:
                query = msgspec.convert(parameters, Query, strict=False)
            except msgspec.ValidationError as error:
                raise HTTPException(400, f"Bad query: {error}") from error
            return _json(answer(selection, query, **request.path_params))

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
        exception_handlers=dict.fromkeys((HTTPException, VkwatchError, OSError, ClientDisconnect, Exception), _explain),
    )


def _explain(_: Request, error: Exception) -> Response:
    """An error as JSON. The details of a fault in the server go only to its log, since they name its paths."""
    match error:
        case HTTPException():
            return refusal(error.status_code, error.detail, dict(error.headers or {}))
        case bundle.BundleTooLarge():
            return refusal(413, str(error))
        case StoreError() | OSError():
            logging.getLogger("vkwatch").error("%s", error)
            if isinstance(error, DiskFull) or getattr(error, "errno", None) == errno.ENOSPC:
                return refusal(507, "The server's disk is full. Nothing was stored.")
            return refusal(503, "The server cannot use its store now. Nothing was stored.")
        case VkwatchError() | ClientDisconnect():
            return refusal(400, str(error))
        case _:
            return refusal(500, "The server failed. Its log says why.")


def _refuse_runner(selection: Selection) -> None:
    if selection.uploader is not None:
        raise HTTPException(403, "On a private server, this needs a maintainer's token.")


def _check_machines(uploader: Rights, machines: set[str]) -> None:
    if uploader.machines and (others := sorted(machines - set(uploader.machines))):
        allowed = listed(uploader.machines, word="or")
        raise HTTPException(403, f"This token uploads only as {allowed}, not as {listed(others, 5, 'or')}.")


async def _read_body(request: Request, limit: int) -> bytearray:
    """The body, refused as soon as it is known to pass the limit."""
    body, announced = bytearray(), int(request.headers.get("content-length", 0))
    async for chunk in request.stream():
        body += chunk
        if max(announced, len(body)) > limit:
            raise HTTPException(413, f"The body is larger than the limit of {format_bytes(limit)}.")
    return body


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")
