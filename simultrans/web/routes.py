"""What all routes share: reading a request, and the status of each refusal."""

import asyncio
from collections.abc import Awaitable
from typing import Literal, TypeVar

from starlette.requests import Request

from simultrans.errors import UserError
from simultrans.rooms.hosted import HostedRoom
from simultrans.rooms.room import Refusal
from simultrans.web.access import bearer, matches
from simultrans.web.messages import Message, parse_as
from simultrans.web.service import Service

M = TypeVar("M", bound=Message)

_CODES = {
    401: ["wrong_key"],
    403: ["read_only"],
    404: ["no_room", "no_talk", "no_line", "no_language", "no_format", "no_service"],
    409: ["ended", "current", "gone", "name_taken", "no_translator", "replaced", "taken"],
    413: ["too_large"],
    429: ["too_many_rooms", "too_many_listeners", "too_fast", "too_far_behind"],
    503: ["stopping"],
}


def status_of(refusal: Refusal) -> int:
    return next((status for status, codes in _CODES.items() if refusal.code in codes), 400)


async def unless_stopped(work: Awaitable[None]) -> None:
    try:
        await work
    except asyncio.CancelledError:
        raise Refusal("stopping", "The server is stopping. Ask again later.") from None


class Routes:
    def __init__(self, service: Service, base: str | None) -> None:
        self.service = service
        self._base = base
        self.most_bytes = service.settings.max_glossary_bytes

    def base(self, request: Request) -> str:
        return self._base or str(request.base_url).rstrip("/")

    def check_secret(self, request: Request) -> None:
        if not matches(bearer(request.headers), self.service.secret):
            raise Refusal("wrong_key", "Send the server's secret: Authorization: Bearer SECRET")

    def room_of(self, request: Request, needs: Literal["", "key", "secret"] = "") -> HostedRoom:
        if needs == "secret":
            self.check_secret(request)
        find = self.service.own_room if needs else self.service.room
        return find(request.path_params["room"], bearer(request.headers))

    async def body(self, request: Request, name: str = "request") -> bytes:
        content = b""
        async for piece in request.stream():
            content += piece
            self.check_size(content, name)
        return content

    def check_size(self, content: bytes, name: str) -> None:
        if len(content) > self.most_bytes:
            raise Refusal("too_large", f"A {name} may have {self.most_bytes:,} bytes.")

    async def fields(self, request: Request, kind: type[M]) -> M:
        content = await self.body(request)
        try:
            return parse_as(kind, content or b"{}")
        except UserError as error:
            raise Refusal("bad_message", str(error)) from None
