"""An OpenAI-compatible model server: its address, its failures, and what it is able to do."""

import logging
import os
import re
import threading
import time
from itertools import count
from typing import Any

import httpx

from simultrans.errors import UserError, choices
from simultrans.nmt.interface import Unavailable

KEY_VARIABLE = "SIMULTRANS_API_KEY"
CONNECTIONS = 32
_TIMEOUT = httpx.Timeout(120, connect=5)
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 4.0
_LONGEST_ASKED = 60.0
_BAD_REQUEST = (400, 413, 422)
_SAME_FAILURES = 3  # A request that breaks a server so often is not to be had from it.

log = logging.getLogger("simultrans")


class Refused(UserError):
    """The server is well, and will not take this request."""


class Endpoint:
    """A `patient` one waits for as long as the server is away. Another raises `Unavailable`."""

    def __init__(self, address: str) -> None:
        base, _, name = address.partition("#")
        if re.search(r"[@?]", base):
            raise UserError(f"A model server's address must hold no key. Set {KEY_VARIABLE}.")
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{KEY_VARIABLE} holds a character that no key has. Set it again.")
        try:
            url = httpx.URL(base.rstrip("/").removesuffix("/chat/completions"))
            self.url = str(url if url.path.strip("/") else url.copy_with(path="/v1"))
        except httpx.InvalidURL as error:
            raise UserError(
                f"'{base}' is no address ({error}). Give http://HOST:PORT/v1."
            ) from None
        self._client = httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=CONNECTIONS, max_keepalive_connections=CONNECTIONS),
        )
        self.patient = True
        self._away = threading.Event()
        self._has_answered = False  # Until it has, a failure is taken for a user's mistake.
        self.seconds = 0.0  # That answers have taken, summed over connections.
        self.model, self.owner = self._choose(name)

    def _choose(self, name: str) -> tuple[str, str]:
        """A server that is there and still loading is waited for."""
        for attempt in count():
            try:
                listed = self._once("GET", "/models")
                break
            except Unavailable as error:
                if error.status == 500:
                    raise
                self._pause(error, attempt)
        self._away.clear()
        models = listed["data"] if isinstance(listed.get("data"), list) else []
        owners = {str(m.get("id")): str(m.get("owned_by")) for m in models if isinstance(m, dict)}
        only = list(owners) if len(owners) == 1 else []
        for known in (name, f"{name}:latest") if name else only:
            if known in owners:
                return known, owners[known]
        if not owners:
            raise UserError(f"The model server at {self.url} lists no model. Load one.")
        if name:
            raise UserError(f"{self.url} has no model '{name}'. {choices(name, owners)}")
        raise UserError(f"{self.url} has several models. Add #NAME, one of: {', '.join(owners)}.")

    def complete(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The one choice of a completion: of a chat's `messages`, or of a plain `prompt`."""
        path = "/completions" if "prompt" in fields else "/chat/completions"
        match self.post(path, {"model": self.model, **fields}):
            case {"choices": [{"message": dict()} as choice, *_]}:
                return choice
            case {"choices": [{"text": str(text)} as choice, *_]}:
                return choice | {"message": {"content": text}}
        raise Refused(f"The model server at {self.url} answered with no message.")

    def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        broken = 0
        for attempt in count():
            try:
                reply = self._once("POST", path, body)
                break
            except Unavailable as error:
                broken = broken + 1 if error.status == 500 else 0
                if broken == _SAME_FAILURES and self._is_well():
                    raise Refused(str(error)) from None
                if broken == _SAME_FAILURES and not self._has_answered:
                    raise UserError(f"{error} Its own log has the cause.") from None
                if not self.patient and not 0 < broken < _SAME_FAILURES:
                    raise
                self._pause(error, attempt)
        self._away.clear()
        self._has_answered = True
        return reply

    def _is_well(self) -> bool:
        simple = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
        try:
            return bool(self._once("POST", "/chat/completions", {"model": self.model, **simple}))
        except Unavailable:
            return False

    def _pause(self, error: Unavailable, attempt: int) -> None:
        if not self._has_answered and error.status not in (429, 500, 503):
            key = error.status in (401, 403)
            remedy = f"Set {KEY_VARIABLE} to its key" if key else "Check the address"
            raise UserError(f"{error} {remedy}.") from None
        if self.patient and not self._away.is_set():
            self._away.set()
            log.warning("%s Waiting for it.", error)
        time.sleep(error.retry_after or min(_FIRST_PAUSE * 2 ** min(attempt, 8), _LONGEST_PAUSE))

    def _once(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        began = time.perf_counter()
        where = f"The model server at {self.url}"
        try:
            response = self._client.request(method, path, json=body)
        except httpx.HTTPError as error:
            slow = isinstance(error, httpx.ReadTimeout)
            raise Unavailable(
                f"{where} {'is too slow' if slow else 'cannot be reached'}."
            ) from None
        self.seconds += time.perf_counter() - began
        try:
            fields = response.json()
        except ValueError:
            fields = None
        if response.is_success and isinstance(fields, dict):
            return fields
        status = response.status_code
        problem = fields.get("error") if isinstance(fields, dict) else ""
        said = str((problem.get("message") if isinstance(problem, dict) else problem) or "")
        # A server may quote the key that it turns down, in whole or in part.
        said = "" if status in (401, 403) else said.replace(self._key or "\0", "…")[:200]
        told = f"{where} answered {status} ({said.rstrip('.') or response.reason_phrase})."
        if response.is_success:
            told = f"{where} does not answer in JSON."
        if status in _BAD_REQUEST:
            raise Refused(told)
        asked = response.headers.get("retry-after", "")
        raise Unavailable(told, status, min(int(asked), _LONGEST_ASKED) if asked.isdecimal() else 0)
