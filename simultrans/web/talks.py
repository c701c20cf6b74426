"""The routes of a room's talks: turning to the next, changing their lines, and their downloads."""

from datetime import date
from typing import Any
from urllib.parse import quote

from pydantic import Field
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from simultrans.rooms import commands, downloads
from simultrans.rooms.downloads import DOWNLOADS
from simultrans.rooms.hosted import HostedRoom
from simultrans.rooms.room import Refusal
from simultrans.web.messages import About, Message
from simultrans.web.routes import Routes, unless_stopped
from simultrans.web.service import room_language, talk_number


class Correction(Message):
    text: str = Field(max_length=10_000)


def list_talks(hosted: HostedRoom) -> list[dict[str, Any]]:
    return [
        {
            "talk": talk.number,
            "title": talk.title,
            "began": talk.began,
            "words": talk.words,
            "state": "ended" if talk.over else hosted.phase,
        }
        for talk in hosted.state.talks.values()
    ]


def _listed(hosted: HostedRoom, number: int) -> dict[str, Any]:
    return next((each for each in list_talks(hosted) if each["talk"] == number), {})


class Talks(Routes):
    async def talks(self, request: Request) -> Response:
        if request.method == "GET":
            return JSONResponse(list_talks(self.room_of(request)))
        hosted = self.room_of(request, "key")
        about = await self.fields(request, About)
        await unless_stopped(hosted.turn("talk", about.as_item()))
        return JSONResponse(list_talks(hosted)[-1], 201)

    async def end_talk(self, request: Request) -> Response:
        hosted = self.room_of(request, "key")
        number = talk_number(hosted.state, request.path_params["talk"])
        if not hosted.state.talks[number].over:
            await unless_stopped(hosted.turn("end_talk"))
        return JSONResponse(_listed(hosted, number))

    async def talk(self, request: Request) -> Response:
        deletes = request.method == "DELETE"
        hosted = self.room_of(request, "secret" if deletes else "key")
        number = talk_number(hosted.state, request.path_params["talk"])
        if deletes:
            await commands.delete_talk(hosted.room, number)
            return JSONResponse(list_talks(hosted))
        about = await self.fields(request, About)
        await hosted.describe(number, about.title, about.context)
        return JSONResponse(_listed(hosted, number))

    async def line(self, request: Request) -> Response:
        """GET gives what was said, DELETE strikes it, POST undoes that, and PATCH corrects it."""
        hosted = self.room_of(request, "key")
        room = hosted.room
        number = talk_number(room.state, request.query_params.get("talk"))
        line = request.path_params["line"]
        if request.method == "GET":
            heard = (await room.read(number)).heard.lines.get(line)
            if heard is None:
                raise Refusal("no_line", "This talk has no such line.")
            return JSONResponse({"text": heard.text.strip()})
        if request.method == "DELETE":
            await commands.strike(room, number, line)
        elif request.method == "POST":
            await commands.unstrike(room, number, line)
        else:
            text = (await self.fields(request, Correction)).text
            await commands.correct(room, number, line, text)
        await room.save()
        return JSONResponse({"struck": sorted((await room.read(number)).struck)})

    async def transcript(self, request: Request) -> Response:
        hosted = self.room_of(request)
        room = hosted.room
        kind = request.path_params["kind"]
        language = room_language(room.state, request.path_params["language"])
        number = talk_number(room.state, request.query_params.get("talk"))
        talk = room.state.talks[number]
        if kind not in DOWNLOADS:
            raise Refusal("no_format", f"The formats are: {', '.join(DOWNLOADS)}.")
        if request.query_params.get("version") == "clean":
            text = await hosted.clean_version(number, language, kind)
            language += ".clean"
        else:
            text = await downloads.live_version(room, number, language, kind)
        return _attachment(text, downloads.file_name(talk, language, kind), DOWNLOADS[kind])

    async def archive(self, request: Request) -> Response:
        self.check_secret(request)
        content = await downloads.archive([each.room for each in self.service.host.rooms])
        return _attachment(content, f"transcripts-{date.today()}.zip", "application/zip")


def _attachment(content: str | bytes, name: str, kind: str) -> Response:
    plain = name.encode("ascii", "ignore").decode()
    disposition = f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
    return Response(content, 200, {"content-disposition": disposition}, kind)
