"""The routes of a room's talks, and those that the organiser's page needs."""

import asyncio
from typing import Any, Literal, TypeVar
from urllib.parse import quote

import httpx
from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from simultrans.errors import UserError
from simultrans.nmt.interface import Unavailable
from simultrans.web.access import bearer, matches
from simultrans.web.clean import CleanVersions
from simultrans.web.messages import About, Message, parse_as
from simultrans.web.outputs import SERVICES
from simultrans.web.room import Room
from simultrans.web.service import Refusal, Service
from simultrans.web.transcript import DOWNLOADS

M = TypeVar("M", bound=Message)


class Naming(Message):
    name: str = Field("", max_length=200)


class Address(Message):
    url: str = Field(max_length=4000)
    language: str | None = None


class Routes:
    """What all routes share."""

    def __init__(self, service: Service, base: str | None) -> None:
        self.service = service
        self._base = base

    def base(self, request: Request) -> str:
        return self._base or str(request.base_url).rstrip("/")

    def check_secret(self, request: Request) -> None:
        if not matches(bearer(request.headers), self.service.secret):
            raise Refusal(
                401, "wrong_key", "Send the server's secret: Authorization: Bearer SECRET"
            )

    def room_of(self, request: Request, needs: Literal["", "key", "secret"] = "") -> Room:
        if needs == "secret":
            self.check_secret(request)
        room = self.service.room(request.path_params["room"])
        if needs == "key":
            self.service.check_key(room.id, bearer(request.headers))
        return room

    async def body(self, request: Request, name: str = "request") -> bytes:
        content = b""
        async for piece in request.stream():
            if len(content := content + piece) > (most := self.service.settings.max_glossary_bytes):
                raise Refusal(413, "too_large", f"A {name} may have {most:,} bytes.")
        return content

    async def fields(self, request: Request, kind: type[M]) -> M:
        content = await self.body(request)
        try:
            return parse_as(kind, content or b"{}")
        except UserError as error:
            raise Refusal(400, "bad_message", str(error)) from None


class Organising(Routes):
    def __init__(self, service: Service, base: str | None) -> None:
        super().__init__(service, base)
        self._clean = CleanVersions(service.workers)

    async def rooms(self, request: Request) -> Response:
        self.check_secret(request)
        service = self.service
        base = self.base(request)
        if request.method == "POST":
            # Release 0.2 ignored a body, so one that is not JSON names nothing.
            named = "json" in request.headers.get("content-type", "") or not request.headers.get(
                "content-type"
            )
            name = (await self.fields(request, Naming)).name if named else ""
            return JSONResponse(service.links(service.open_room(name), base), 201)
        return JSONResponse([service.links(room, base) for room in service.rooms.open.values()])

    async def event(self, request: Request) -> Response:
        self.check_secret(request)
        service = self.service
        base = self.base(request)
        return JSONResponse(
            [
                service.describe(room)
                | service.links(room, base)
                | service.activity(room)
                | {"talks": _talks(room)}
                for room in (*service.rooms.open.values(), *service.rooms.last_ended())
            ]
        )

    async def talks(self, request: Request) -> Response:
        if request.method == "GET":
            return JSONResponse(_talks(self.room_of(request)))
        room = self.room_of(request, "key")
        about = await self.fields(request, About)
        pipeline = self.service.pipeline(room.id, bearer(request.headers))
        try:
            await pipeline.next_talk(about)
        except asyncio.CancelledError:
            raise Refusal(503, "stopping", "The server is stopping. Ask again later.") from None
        except UserError as error:
            raise Refusal(409, "ended", str(error)) from None
        return JSONResponse(_talks(room)[-1], 201)

    async def talk(self, request: Request) -> Response:
        service = self.service
        deletes = request.method == "DELETE"
        room = self.room_of(request, "secret" if deletes else "key")
        about = None if deletes else await self.fields(request, About)
        talk = service.talk(room, request.path_params["talk"])
        if about is None:
            if not talk.over:
                raise Refusal(409, "current", "This talk is going on. Start the next one first.")
            service.rooms.delete(room, talk)
            return JSONResponse(_talks(room))
        if talk is not room.talk:
            raise Refusal(409, "ended", "This talk is over, and cannot be changed.")
        pipeline = service.pipeline(room.id, bearer(request.headers))
        room.record(about.model_dump(exclude_none=True))
        pipeline.use_settings()
        return JSONResponse(_talks(room)[-1])

    async def strike(self, request: Request) -> Response:
        room = self.room_of(request, "key")
        talk = self.service.talk(room, request.query_params.get("talk"))
        line = request.path_params["line"]
        if not any(line in transcript.sources for transcript in talk.transcripts.values()):
            raise Refusal(404, "no_line", "This talk has no such line.")
        self.service.rooms.amend(room, talk, {"struck": [line]})
        return JSONResponse({"struck": sorted(talk.struck)})

    async def transcript(self, request: Request) -> Response:
        room = self.room_of(request)
        kind = request.path_params["kind"]
        asked = request.query_params
        language = self.service.language(room, request.path_params["language"])
        talk = self.service.talk(room, asked.get("talk"))
        if kind not in DOWNLOADS:
            raise Refusal(404, "no_format", f"The formats are: {', '.join(DOWNLOADS)}.")
        if clean := asked.get("version") == "clean":
            if not talk.over:
                raise Refusal(409, "current", "A talk has a clean version once it is over.")
            try:
                text = await self._clean.download(room, talk, language, kind)
            except UserError as error:
                raise Refusal(
                    503 if isinstance(error, Unavailable) else 500, "failed", str(error)
                ) from None
        else:
            text = await run_in_threadpool(talk.transcripts[language].download, kind)
        name = talk.file_name(f"{language}.clean" if clean else language, kind)
        plain = name.encode("ascii", "ignore").decode()
        disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
        return Response(text, 200, {"content-disposition": disposition}, DOWNLOADS[kind])

    async def output(self, request: Request) -> Response:
        room = self.room_of(request, "secret")
        name = request.path_params["service"]
        if name not in SERVICES:
            raise Refusal(404, "no_service", f"The services are: {', '.join(SERVICES)}.")
        fields = None
        if request.method == "PUT":
            address = await self.fields(request, Address)
            fields = {
                "url": _checked(address.url),
                "language": self.service.language(room, address.language),
            }
        self.service.set_output(room, name, fields)
        return JSONResponse(self.service.activity(room)["outputs"])


def _checked(url: str) -> str:
    try:
        parsed = httpx.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 1 << 16:
            return url.strip()
    except (httpx.InvalidURL, ValueError):
        pass
    raise Refusal(400, "bad_message", "Give the whole caption address, from http on.")


def _talks(room: Room) -> list[dict[str, Any]]:
    current = room.talk.summary() | {"state": room.state}
    return [*(talk | {"state": "ended"} for talk in room.past), current]
