"""The application: its pages, and the table of its routes, which docs/api.md describes."""

import mimetypes
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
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
from simultrans.nmt.interface import Unavailable
from simultrans.rooms.room import Refusal
from simultrans.web import listening, sockets, speaking
from simultrans.web.organising import Organising
from simultrans.web.routes import Routes, status_of
from simultrans.web.service import Service
from simultrans.web.talks import Talks
from simultrans.web.terms import Terms

PAGES = Path(__file__).with_name("pages")
_HEADERS = {
    # OBS adds its user's custom CSS as an inline style.
    "content-security-policy": "default-src 'self'; media-src blob:; img-src 'self' data:; "
    "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'",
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


class _Site(Routes):
    async def organiser(self, request: Request) -> Response:
        return FileResponse(PAGES / "organiser.html")

    async def home(self, request: Request) -> Response:
        return PlainTextResponse("SimulTrans is running. Ask the speaker for a link to a room.\n")

    async def page(self, request: Request) -> Response:
        """Also for a room that is not there: the page then says so."""
        id = request.path_params["room"]
        known = any(each.state.id == id for each in self.service.host.rooms)
        name = request.url.path.split("/")[-2]
        return FileResponse(PAGES / f"{name}.html", 200 if known else 404)

    async def health(self, request: Request) -> Response:
        well = not self.service.host.problems
        fields = {"status": "ok" if well else "failed", "version": simultrans.__version__}
        return JSONResponse(fields, 200 if well else 503)

    async def metrics(self, request: Request) -> Response:
        text = generate_latest(self.service.metrics.registry)
        return Response(text, media_type=CONTENT_TYPE_LATEST)

    async def refuse(self, request: Request, error: Exception) -> Response:
        """A browser that has followed a link gets a page, and a program JSON."""
        status, code, message = _explained(error)
        self.service.metrics.refusals.labels(code).inc()
        headers = getattr(error, "headers", None)
        if "text/html" not in request.headers.get("accept", ""):
            return JSONResponse({"code": code, "message": message}, status, headers)
        if code == "no_route":
            message = "There is no such page. Check the link, or ask for it again."
        return PlainTextResponse(message, status, headers)


def _explained(error: Exception) -> tuple[int, str, str]:
    if isinstance(error, Refusal):
        return status_of(error), error.code, str(error)
    if isinstance(error, HTTPException):
        return error.status_code, "no_route", f"{error.detail}. See docs/api.md."
    if isinstance(error, ClientDisconnect):
        return 400, "cut_short", "The upload was cut short. Send it again."
    if isinstance(error, Unavailable):
        return 503, "failed", "The translator is away. Ask again later."
    # Such as a full disk. Its path is not for the client.
    reason = getattr(error, "strerror", None) or "a stored room is damaged"
    return 500, "failed", f"The server cannot do that: {reason}."


def application(service: Service, base: str | None = None) -> Starlette:
    """`base` is the address that links start with. By default it is the one that was asked."""
    mimetypes.add_type("text/javascript", ".js")  # Windows may know it as plain text.
    site = _Site(service, base)
    rooms = Organising(service, base)
    talks = Talks(service, base)
    terms = Terms(service, base)
    room = "/v1/rooms/{room}"
    origins = list(service.settings.origins)
    if base:
        origins.append("{}://{}".format(*urlsplit(base)))
    routes = [
        Route("/", site.home),
        Route("/health", site.health),
        Route("/metrics", site.metrics),
        Route("/organiser", site.organiser),
        Route("/v1/event", rooms.event),
        Route("/v1/event/transcripts.zip", talks.archive),
        Route("/v1/rooms", rooms.rooms, methods=["GET", "POST"]),
        Route(room, rooms.room, methods=["GET", "PATCH", "DELETE"]),
        Route(room + "/key", rooms.new_key, methods=["POST"]),
        Route(room + "/link", rooms.new_link, methods=["POST"]),
        Route(room + "/qr.svg", rooms.qr_code),
        Route(room + "/outputs/{service}", rooms.output, methods=["PUT", "DELETE"]),
        Route(room + "/talks", talks.talks, methods=["GET", "POST"]),
        Route(room + "/talks/{talk}", talks.talk, methods=["PATCH", "DELETE"]),
        Route(room + "/talks/{talk}/end", talks.end_talk, methods=["POST"]),
        Route(room + "/lines/{line:int}", talks.line, methods=["GET", "DELETE", "POST", "PATCH"]),
        Route(room + "/transcripts/{language}.{kind}", talks.transcript),
        Route(
            room + "/glossary", terms.glossary, methods=["GET", "PUT", "POST", "PATCH", "DELETE"]
        ),
        Route(room + "/context", terms.context, methods=["GET", "PUT"]),
        WebSocketRoute(room + "/speak", sockets.endpoint(service, speaking.speak, origins)),
        WebSocketRoute(room + "/listen", sockets.endpoint(service, listening.listen, origins)),
        *(
            Route(f"/{page}/{{room}}", site.page)
            for page in ("speaker", "audience", "overlay", "poster")
        ),
        Mount("/static", StaticFiles(directory=PAGES)),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(_with_headers)],
        exception_handlers=dict.fromkeys(
            (UserError, OSError, HTTPException, ClientDisconnect), site.refuse
        ),
        lifespan=service.host.running,
    )
