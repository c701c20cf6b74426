"""The routes. docs/serve.md describes them."""

import io
import tempfile
from pathlib import Path
from typing import Any

import segno
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import simultrans
from simultrans.errors import UserError
from simultrans.web import sockets
from simultrans.web.access import bearer, matches
from simultrans.web.service import Refusal, Service
from simultrans.web.transcript import DOWNLOADS

PAGES = Path(__file__).with_name("pages")
_HEADERS = {
    "content-security-policy": "default-src 'self'; media-src blob:; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",  # A page's address is its permission.
    "cache-control": "no-cache",
}


def _with_headers(app: ASGIApp) -> ASGIApp:
    async def run(scope: Scope, receive: Receive, send: Send) -> None:
        async def add(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await app(scope, receive, add if scope["type"] == "http" else send)

    return run


class _Routes:
    def __init__(self, service: Service, base: str | None) -> None:
        self.service, self._base = service, base

    def base(self, request: Request) -> str:
        return self._base or str(request.base_url).rstrip("/")

    async def home(self, request: Request) -> Response:
        return PlainTextResponse("SimulTrans is running. Ask the speaker for a link to a room.\n")

    async def page(self, request: Request) -> Response:
        """Also for a room that is not there: the page then says so."""
        known = self.service.rooms.get(request.path_params["room"])
        name = request.url.path.split("/")[-2]
        return FileResponse(PAGES / f"{name}.html", 200 if known else 404)

    async def health(self, request: Request) -> Response:
        well = self.service.scheduler.thread.is_alive()
        fields = {"status": "ok" if well else "failed", "version": simultrans.__version__}
        return JSONResponse(fields, 200 if well else 503)

    async def metrics(self, request: Request) -> Response:
        text = generate_latest(self.service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def rooms(self, request: Request) -> Response:
        service, base = self.service, self.base(request)
        if not matches(bearer(request.headers), service.secret):
            raise Refusal(
                401, "wrong_key", "Send the server's secret: Authorization: Bearer SECRET"
            )
        if request.method == "POST":
            return JSONResponse(service.links(service.open_room(), base), 201)
        return JSONResponse([service.links(room, base) for room in service.rooms.open.values()])

    async def room(self, request: Request) -> Response:
        service, id = self.service, request.path_params["room"]
        room = service.room(id)
        if request.method == "DELETE":
            await service.end(service.pipeline(id, bearer(request.headers)))
        links = service.links(room, self.base(request))
        return JSONResponse(service.describe(room) | {"audience": links["audience"]})

    async def qr_code(self, request: Request) -> Response:
        room, image = self.service.room(request.path_params["room"]), io.BytesIO()
        link = self.service.links(room, self.base(request))["audience"]
        segno.make_qr(link).save(image, "svg", scale=6, light="white", omitsize=True)
        return Response(image.getvalue(), media_type="image/svg+xml")

    async def transcript(self, request: Request) -> Response:
        room, kind = self.service.room(request.path_params["room"]), request.path_params["kind"]
        language = self.service.language(room, request.path_params["language"])
        if kind not in DOWNLOADS:
            raise Refusal(404, "no_format", f"The formats are: {', '.join(DOWNLOADS)}.")
        text = await run_in_threadpool(room.transcripts[language].download, kind)
        name = f'attachment; filename="transcript.{kind}"'
        return Response(text, 200, {"content-disposition": name}, DOWNLOADS[kind])

    async def glossary(self, request: Request) -> Response:
        service, content = self.service, b""
        pipeline = service.pipeline(request.path_params["room"], bearer(request.headers))
        async for piece in request.stream():
            if len(content := content + piece) > (most := service.settings.max_glossary_bytes):
                raise Refusal(413, "too_large", f"A glossary may have {most:,} bytes.")
        terms: dict[str, Any] = {language: {} for language in service.lives}
        if request.method == "PUT":
            tabs = "tab-separated" in request.headers.get("content-type", "")
            terms = await run_in_threadpool(self._read_glossary, content, "tsv" if tabs else "csv")
        pipeline.set_glossary(terms)
        return JSONResponse({language: len(found) for language, found in terms.items()})

    def _read_glossary(self, content: bytes, kind: str) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as scratch:
            (path := Path(scratch, f"glossary.{kind}")).write_bytes(content)
            try:
                return self.service.read_glossary(path)
            except UserError as error:
                message = str(error).replace(str(path), "The glossary")
                raise Refusal(400, "bad_glossary", message) from None

    async def refuse(self, request: Request, error: Exception) -> Response:
        if not isinstance(error, Refusal):  # Such as a full disk. Its path is not for the client.
            reason = getattr(error, "strerror", None) or "a stored room is damaged"
            error = Refusal(500, "failed", f"The server cannot do that: {reason}.")
        self.service.metrics.refusals.labels(error.code).inc()
        return JSONResponse({"code": error.code, "message": str(error)}, error.status)


def application(service: Service, base: str | None = None) -> Starlette:
    """`base` is the address that links start with. By default it is the one that was asked."""
    own, room = _Routes(service, base), "/v1/rooms/{room}"
    routes = [
        Route("/", own.home),
        Route("/health", own.health),
        Route("/metrics", own.metrics),
        Route("/v1/rooms", own.rooms, methods=["GET", "POST"]),
        Route(room, own.room, methods=["GET", "DELETE"]),
        Route(room + "/qr.svg", own.qr_code),
        Route(room + "/transcripts/{language}.{kind}", own.transcript),
        Route(room + "/glossary", own.glossary, methods=["PUT", "DELETE"]),
        WebSocketRoute(room + "/speak", sockets.endpoint(service, sockets.speak)),
        WebSocketRoute(room + "/listen", sockets.endpoint(service, sockets.listen)),
        *(Route(f"/{page}/{{room}}", own.page) for page in ("speaker", "audience", "overlay")),
        Mount("/static", StaticFiles(directory=PAGES)),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(_with_headers)],
        exception_handlers={UserError: own.refuse, OSError: own.refuse},
        lifespan=service.running,
    )
