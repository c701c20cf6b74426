"""The routes of a room's glossary, and of its talk's context."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from simultrans.data.text import open_bytes
from simultrans.errors import UserError
from simultrans.live.text.context import read_context
from simultrans.rooms.commands import check_open
from simultrans.rooms.events import TermsChanged
from simultrans.rooms.room import Refusal
from simultrans.web.messages import Message
from simultrans.web.routes import Routes
from simultrans.web.service import room_language

T = TypeVar("T")

_GLOSSARIES = 4  # A room's terms may add up to so many uploads.


class Changes(Message):
    terms: dict[str, dict[str, str | None]]  # By language. None removes one.


class Terms(Routes):
    async def glossary(self, request: Request) -> Response:
        """A PUT replaces the terms, and a POST adds a file's."""
        hosted = self.room_of(request, "key")
        models = self.service.models
        method = request.method
        if method == "GET":
            return JSONResponse(hosted.pipeline.terms())
        check_open(hosted.state)
        changes: dict[str, Any] = {}
        warning = ""
        if method == "PATCH":
            typed = (await self.fields(request, Changes)).terms
            changes = {room_language(hosted.state, tag): typed[tag] for tag in typed}
        elif method != "DELETE":
            kind = "tsv" if "tab-separated" in request.headers.get("content-type", "") else "csv"
            changes, warning = await self._upload(request, "glossary", kind, models.read_glossary)
        tags = [tag for tag in models.targets if tag != models.sources[0]]
        change = TermsChanged(
            {tag: changes.get(tag, {}) for tag in tags}, method in ("PUT", "DELETE")
        )
        await hosted.change_terms(change, _GLOSSARIES * self.most_bytes)
        hosted.pipeline.warn(warning)
        return JSONResponse({tag: len(table) for tag, table in hosted.pipeline.terms().items()})

    async def context(self, request: Request) -> Response:
        hosted = self.room_of(request, "key")
        if request.method == "PUT":
            check_open(hosted.state)
            context = await self._upload(request, "context", "txt", read_context)
            await hosted.describe(hosted.state.current.number, None, context)
        own = hosted.state.current.context
        return JSONResponse({"context": self.service.models.context if own is None else own})

    async def _upload(self, request: Request, name: str, kind: str, read: Callable[[Path], T]) -> T:
        """The body, read as a file of the same kind would be."""
        content = await self.body(request, name)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, f"{name}.{kind}")
            path.write_bytes(content)
            try:
                with open_bytes(path) as unpacked:
                    self.check_size(unpacked.read(self.most_bytes + 1), name)
                return await run_in_threadpool(read, path)
            except Refusal:
                raise
            except UserError as error:
                message = str(error).replace(str(path), f"The {name}")
                raise Refusal(f"bad_{name}", message) from None
