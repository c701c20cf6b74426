"""The routes. docs/api.md describes them."""

import asyncio
import io
import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import segno
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import simultrans
from simultrans.errors import UserError
from simultrans.live.text.context import read_context
from simultrans.web import listening, messages, sockets
from simultrans.web.access import bearer
from simultrans.web.organising import Organising, Routes
from simultrans.web.pipeline import Pipeline
from simultrans.web.service import Refusal, Service

PAGES = Path(__file__).with_name("pages")
_HEADERS = {
    # OBS adds its user's custom CSS as an inline style.
    "content-security-policy": "default-src 'self'; media-src blob:; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",  # A page's address is its permission.
    "cache-control": "no-cache",
}

T = TypeVar("T")


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def run(scope: Scope, receive: Receive, send: Send) -> None:
        async def add(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, add if scope["type"] == "http" else send)

    return run


class _Terms(messages.Message):
    terms: dict[str, dict[str, str | None]]  # By language. None removes one.


class _Routes(Routes):
    def __init__(self, service: Service, base: str | None) -> None:
        super().__init__(service, base)
        self._editing = asyncio.Lock()

    async def organiser(self, request: Request) -> Response:
        return FileResponse(PAGES / "organiser.html")

    async def home(self, request: Request) -> Response:
        return PlainTextResponse("SimulTrans is running. Ask the speaker for a link to a room.\n")

    async def page(self, request: Request) -> Response:
        """Also for a room that is not there: the page then says so."""
        known = self.service.rooms.get(request.path_params["room"])
        name = request.url.path.split("/")[-2]
        return FileResponse(PAGES / f"{name}.html", 200 if known else 404)

    async def health(self, request: Request) -> Response:
        well = self.service.well
        fields = {"status": "ok" if well else "failed", "version": simultrans.__version__}
        return JSONResponse(fields, 200 if well else 503)

    async def metrics(self, request: Request) -> Response:
        text = generate_latest(self.service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def room(self, request: Request) -> Response:
        service = self.service
        room = self.service.room(request.path_params["room"])
        if request.method == "DELETE":
            abandon = request.query_params.get("abandon") == "true"
            try:
                await service.end(self._pipeline(request), abandon)
            except asyncio.CancelledError:
                raise Refusal(503, "stopping", "The server is stopping. Ask again later.") from None
        links = service.links(room, self.base(request))
        return JSONResponse(service.describe(room) | {"audience": links["audience"]})

    async def qr_code(self, request: Request) -> Response:
        room = self.service.room(request.path_params["room"])
        image = io.BytesIO()
        link = self.service.links(room, self.base(request))["audience"]
        segno.make_qr(link).save(image, "svg", scale=6, light="white", omitsize=True)
        return Response(image.getvalue(), media_type="image/svg+xml")

    def _pipeline(self, request: Request) -> Pipeline:
        return self.service.pipeline(request.path_params["room"], bearer(request.headers))

    async def glossary(self, request: Request) -> Response:
        """A PUT replaces the terms, and a POST adds a file's."""
        pipeline = self._pipeline(request)
        workers = self.service.workers
        method = request.method
        if method == "GET":
            return JSONResponse(workers.terms_of(pipeline.room))
        changes: Mapping[str, Mapping[str, str | None]] = {}
        pipeline.warning = ""
        if method == "PATCH":
            typed = (await self.fields(request, _Terms)).terms
            changes = {self.service.language(pipeline.room, tag): typed[tag] for tag in typed}
        elif method != "DELETE":
            kind = "tsv" if "tab-separated" in request.headers.get("content-type", "") else "csv"
            read = workers.read_glossary
            changes, pipeline.warning = await self._upload(request, "glossary", kind, read)
        async with self._editing:
            old = workers.terms_of(pipeline.room) if method in ("POST", "PATCH") else {}
            tags = [tag for tag in workers.targets if tag != workers.sources[0]]
            merged = {tag: {**old.get(tag, {}), **changes.get(tag, {})} for tag in tags}
            terms = {tag: {a: b for a, b in merged[tag].items() if a.strip() and b} for tag in tags}
            if (
                len(json.dumps(terms, ensure_ascii=False))
                > 4 * self.service.settings.max_glossary_bytes
            ):
                raise Refusal(413, "too_large", "The glossary is full. Remove some terms.")
            try:
                glossaries = await run_in_threadpool(workers.compile, terms)
            except UserError as error:
                raise Refusal(400, "bad_glossary", str(error)) from None
            pipeline = self._pipeline(request)  # The room may have ended meanwhile.
            pipeline.room.record({"glossary": terms})
            pipeline.use_settings(glossaries)
        return JSONResponse({tag: len(table) for tag, table in terms.items()})

    async def context(self, request: Request) -> Response:
        pipeline = self._pipeline(request)
        if request.method == "PUT":
            context = await self._upload(request, "context", "txt", read_context)
            self._pipeline(request).room.record({"context": context})
            pipeline.use_settings()
        own = pipeline.room.talk.context
        return JSONResponse({"context": self.service.workers.context if own is None else own})

    async def _upload(self, request: Request, name: str, kind: str, read: Callable[[Path], T]) -> T:
        """The body, read as a file of the same kind would be."""
        content = await self.body(request, name)
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, f"{name}.{kind}")).write_bytes(content)
            try:
                return await run_in_threadpool(read, path)
            except UserError as error:
                message = str(error).replace(str(path), f"The {name}")
                raise Refusal(400, f"bad_{name}", message) from None

    async def refuse(self, request: Request, error: Exception) -> Response:
        headers = getattr(error, "headers", None)
        if isinstance(error, HTTPException):
            error = Refusal(error.status_code, "no_route", f"{error.detail}. See docs/api.md.")
        elif isinstance(error, ClientDisconnect):
            error = Refusal(400, "cut_short", "The upload was cut short. Send it again.")
        elif not isinstance(error, Refusal):  # Such as a full disk. Its path is not for the client.
            reason = getattr(error, "strerror", None) or "a stored room is damaged"
            error = Refusal(500, "failed", f"The server cannot do that: {reason}.")
        self.service.metrics.refusals.labels(error.code).inc()
        return JSONResponse({"code": error.code, "message": str(error)}, error.status, headers)


def application(service: Service, base: str | None = None) -> Starlette:
    """`base` is the address that links start with. By default it is the one that was asked."""
    own = _Routes(service, base)
    event = Organising(service, base)
    room = "/v1/rooms/{room}"
    origins = list(service.settings.origins)
    if base:
        origins.append("{}://{}".format(*urlsplit(base)))
    routes = [
        Route("/", own.home),
        Route("/health", own.health),
        Route("/metrics", own.metrics),
        Route("/organiser", own.organiser),
        Route("/v1/event", event.event),
        Route("/v1/rooms", event.rooms, methods=["GET", "POST"]),
        Route(room + "/talks", event.talks, methods=["GET", "POST"]),
        Route(room + "/talks/{talk}", event.talk, methods=["PATCH", "DELETE"]),
        Route(room + "/lines/{line:int}", event.strike, methods=["DELETE"]),
        Route(room + "/outputs/{service}", event.output, methods=["PUT", "DELETE"]),
        Route(room, own.room, methods=["GET", "DELETE"]),
        Route(room + "/qr.svg", own.qr_code),
        Route(room + "/transcripts/{language}.{kind}", event.transcript),
        Route(room + "/glossary", own.glossary, methods=["GET", "PUT", "POST", "PATCH", "DELETE"]),
        Route(room + "/context", own.context, methods=["GET", "PUT"]),
        WebSocketRoute(room + "/speak", sockets.endpoint(service, sockets.speak, origins)),
        WebSocketRoute(room + "/listen", sockets.endpoint(service, listening.listen, origins)),
        *(
            Route(f"/{page}/{{room}}", own.page)
            for page in ("speaker", "audience", "overlay", "poster")
        ),
        Mount("/static", StaticFiles(directory=PAGES)),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(_with_headers)],
        exception_handlers=dict.fromkeys(
            (UserError, OSError, HTTPException, ClientDisconnect), own.refuse
        ),
        lifespan=service.running,
    )
