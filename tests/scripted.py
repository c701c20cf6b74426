"""Stand-ins whose every word can be foretold, for the rooms' logic and faults."""

import asyncio
import threading
from types import SimpleNamespace

import httpx
import numpy as np

from simultrans import LiveTranslator
from simultrans.live.inputs import Input
from simultrans.nmt.codec import Alphabet
from simultrans.nmt.interface import END, Answer, Candidate, Unavailable
from simultrans.nmt.model import ModelInfo
from simultrans.rooms.models import Models

SOURCE = "vf"
TARGETS = ("de", "fr")
BLOCK = 1600  # The samples of a spoken word.


def word(number):
    """No word is part of another, or of anything else in a room's files."""
    return "zq" + "".join("abcdefghik"[int(digit)] for digit in f"{number:04}")


def translated(text, language):
    return text + language if text.startswith("zq") else text


def spoken(number):
    return np.full(BLOCK, 3 * number, "<i2").tobytes()


class Translator:
    """It writes one word for each. Its `trouble` is "hangs", an HTTP status, or an exception."""

    alphabet = Alphabet()
    precision = "float32"
    pretrained = False

    def __init__(self, language):
        self.language = language
        self.info = ModelInfo("scripted", f"{SOURCE}-{language}", language, "word", "word", 8, 8)
        self.trouble = None
        self.asked = 0
        self._mended = threading.Condition()

    def mend(self):
        with self._mended:
            self.trouble = None
            self._mended.notify_all()

    def answer(self, requests):
        self.asked += 1
        with self._mended:
            self._mended.wait_for(lambda: self.trouble != "hangs")
            if isinstance(self.trouble, Exception):
                raise self.trouble
            if self.trouble:
                raise Unavailable(f"The model server answered {self.trouble}.", self.trouble)
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        rest = [each for each in request.source if each != END][len(request.target) :]
        words = [Candidate(translated(each, self.language), (7,), 1.0) for each in rest]
        if not words and request.source[-1] != END:
            words = [Candidate("", (), 1.0, loops=True)]
        return Answer(words[: request.limit])


class Transcriber:
    """Each block's loudness is the number of its word."""

    context = ""

    def __init__(self, faults):
        self._faults = faults
        self._heard = 0
        self._rest = np.zeros(0)

    def restore(self, state):
        self._heard = state["start"]
        return self._heard

    def state(self):
        return {"start": self._heard}

    def feed(self, audio, waiting):
        if self._faults:
            raise self._faults.pop()
        self._rest = np.concatenate([self._rest, audio])
        while len(self._rest) >= BLOCK:
            number = round(self._rest[BLOCK // 2] * 32767 / 3)
            self._rest = self._rest[BLOCK:]
            self._heard += BLOCK
            yield Input(word(number), self._heard / 16_000)

    def finish(self):
        return iter(())


def models(translators, faults=()):
    """The recogniser raises each of the `faults` once."""
    lives = {
        (SOURCE, each.language): LiveTranslator(each, "wait-k:2", segment=False, silence=0)
        for each in translators
    }
    made = Models([SOURCE], [each.language for each in translators], lives, object(), 0)
    made.new_transcriber = lambda warn, languages: Transcriber(faults)
    return made


def zoom(monkeypatch):
    """It takes each number once. Its `trouble` is "fails" or "lags"."""
    service = SimpleNamespace(trouble=None, taken={}, requests=[])

    async def answer(request):
        if request.method == "GET":
            return httpx.Response(200, text=str(max(service.taken, default=0)))
        service.requests.append(text := request.content.decode())
        if service.trouble == "fails":
            return httpx.Response(500)
        service.taken.setdefault(int(request.url.params["seq"]), text)
        await asyncio.sleep(0.1 if service.trouble else 0)
        return httpx.Response(200)

    client = httpx.AsyncClient
    monkeypatch.setattr(
        httpx, "AsyncClient", lambda **_: client(transport=httpx.MockTransport(answer))
    )
    return service
