"""The routes of whole rooms: opening and closing them, their links and their outputs."""

import io
from typing import Any

import httpx
import segno
from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from simultrans.rooms import commands, events
from simultrans.rooms.hosted import HostedRoom
from simultrans.rooms.outputs import SERVICES
from simultrans.rooms.room import Refusal
from simultrans.web.messages import Message
from simultrans.web.routes import Routes, unless_stopped
from simultrans.web.service import room_language
from simultrans.web.talks import list_talks


class Naming(Message):
    name: str = Field("", max_length=200)


class Address(Message):
    url: str = Field(max_length=4000)
    language: str | None = None


class Organising(Routes):
    async def rooms(self, request: Request) -> Response:
        self.check_secret(request)
        service = self.service
        base = self.base(request)
        if request.method == "GET":
            return JSONResponse([service.links(each.state, base) for each in service.host.open])
        named = "json" in request.headers.get("content-type", "json")
        name = (await self.fields(request, Naming)).name if named else ""
        return JSONResponse(service.links(service.host.open_room(name).state, base), 201)

    async def event(self, request: Request) -> Response:
        """The open rooms, and then the closed ones from the newest on."""
        self.check_secret(request)
        service = self.service
        base = self.base(request)
        closed = [each for each in service.host.rooms if each.state.closed]
        closed.sort(key=lambda each: each.state.closed or 0, reverse=True)
        return JSONResponse(
            [
                service.describe(each) | service.links(each.state, base) | _activity(each)
                for each in (*service.host.open, *closed)
            ]
        )

    async def room(self, request: Request) -> Response:
        service = self.service
        if request.method == "DELETE":
            hosted = self.room_of(request, "key")
            await unless_stopped(hosted.close(request.query_params.get("abandon") == "true"))
        elif request.method == "PATCH":
            hosted = self.room_of(request, "secret")
            name = (await self.fields(request, Naming)).name
            await hosted.room.do(lambda _: [events.Renamed(service.host.free_name(name, hosted))])
        else:
            hosted = self.room_of(request)
        audience = service.links(hosted.state, self.base(request))["audience"]
        return JSONResponse(service.describe(hosted) | {"audience": audience})

    async def new_key(self, request: Request) -> Response:
        hosted = self.room_of(request, "secret")
        await commands.renew_key(hosted.room)
        return JSONResponse(self.service.links(hosted.state, self.base(request)))

    async def new_link(self, request: Request) -> Response:
        hosted = self.room_of(request, "secret")
        await commands.renew_link(hosted.room)
        return JSONResponse(self.service.links(hosted.state, self.base(request)))

    async def qr_code(self, request: Request) -> Response:
        image = io.BytesIO()
        link = self.service.links(self.room_of(request).state, self.base(request))["audience"]
        segno.make_qr(link).save(image, "svg", scale=6, light="white", omitsize=True)
        return Response(image.getvalue(), media_type="image/svg+xml")

    async def output(self, request: Request) -> Response:
        hosted = self.room_of(request, "secret")
        name = request.path_params["service"]
        if name not in SERVICES:
            raise Refusal("no_service", f"The services are: {', '.join(SERVICES)}.")
        if request.method == "PUT":
            address = await self.fields(request, Address)
            language = room_language(hosted.state, address.language)
            await hosted.set_output(name, _checked(address.url), language)
        else:
            await hosted.set_output(name, "", room_language(hosted.state, None))
        return JSONResponse(hosted.outputs())


def _activity(hosted: HostedRoom) -> dict[str, Any]:
    return {
        "delay": round(hosted.delay, 1),
        "warning": hosted.warning,
        "listeners": hosted.room.audience["listeners"],
        "outputs": hosted.outputs(),
        "talks": list_talks(hosted),
    }


def _checked(url: str) -> str:
    try:
        parsed = httpx.URL(url.strip())
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 1 << 16:
            return url.strip()
    except (httpx.InvalidURL, ValueError):
        pass
    raise Refusal("bad_message", "Give the whole caption address, from http on.")
