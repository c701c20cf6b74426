"""What all rooms share: the models, and the threads that run them."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import torch

from simultrans.data.languages import language_name
from simultrans.data.readers import UnknownColumns, read_rows
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator
from simultrans.live.text.glossary import Glossary
from simultrans.models.hardware import use_threads
from simultrans.web.metrics import Metrics
from simultrans.web.room import Room
from simultrans.web.scheduler import Scheduler

if TYPE_CHECKING:
    from simultrans.live.speech.recogniser import Recogniser
    from simultrans.live.speech.transcriber import Transcriber

_TEXT_THREADS = 4  # So that one room's long paste keeps no other waiting.

T = TypeVar("T")
log = logging.getLogger(__name__)


class Workers:
    def __init__(
        self, source: str, lives: Mapping[str, LiveTranslator], recogniser: "Recogniser | None"
    ) -> None:
        """`lives` are by target language."""
        self.source, self.lives, self._recogniser = source, lives, recogniser
        self.hears, self.metrics = recogniser is not None, Metrics()
        self.scheduler = Scheduler(lambda: self._cores // (1 + self._recognising))
        # For a room that has none of its own.
        self.glossaries: dict[str, Glossary] = {}
        self.context = ""
        self._cores = torch.get_num_threads()
        self._text = ThreadPoolExecutor(_TEXT_THREADS, "transcribing")
        self._speech, self._recognising = ThreadPoolExecutor(self._cores, "recognising"), 0

    def new_transcriber(self, warn: Callable[[str], None]) -> "Transcriber":
        from simultrans.live.speech.transcriber import Transcriber

        assert self._recogniser is not None
        return Transcriber(self._recogniser, [self.source], warn=warn)

    async def next_of(self, steps: Iterator[T], speech: bool) -> T | None:
        """In another thread. The rooms that are recognising speech share the cores."""

        def run() -> T | None:
            use_threads(self._cores // max(self._recognising, 1) if speech else 1)
            return next(steps, None)

        self._recognising += speech
        try:
            pool = self._speech if speech else self._text
            return await asyncio.get_running_loop().run_in_executor(pool, run)
        finally:
            self._recognising -= speech

    def glossaries_of(self, room: Room) -> dict[str, Glossary]:
        if room.glossary is None:
            return self.glossaries
        own = {
            tag: Glossary.of(terms, [self.source], self.lives[tag].source_unit)
            for tag, terms in room.glossary.items()
        }
        if self.glossaries and room.glossary != terms_of(self.glossaries):
            log.warning(
                f"The room {room.id[:8]}… keeps the glossary that it was given, and not "
                "--glossary. To change it, load one on the speaker's page."
            )
        return own

    def read_glossary(self, path: Path) -> tuple[dict[str, Glossary], str]:
        """By target language, and a warning if the table lacks some of them."""
        if len(self.lives) > 1 and self._names_no_target(path):
            raise UserError(
                f"{path} does not say which language its translations are in. Start it with a "
                f"header row, as in {self.source},{next(iter(self.lives))}."
            )
        found, errors = {}, []
        for tag, live in self.lives.items():
            try:
                found[tag] = Glossary.read(path, (self.source, tag), live.source_unit)
            except UnknownColumns as error:
                found[tag] = Glossary((), self.source, live.source_unit)
                errors.append(error)
        empty = [language_name(tag) for tag, glossary in found.items() if not glossary.pairs]
        if len(errors) == len(found):
            raise errors[0]
        if len(empty) == len(found):
            raise UserError(f"{path} holds no term in {' or '.join(empty)}. Add some.")
        lack = f"The glossary has no terms in {' or '.join(empty)}. Check its header and its cells."
        return found, lack * bool(empty)

    def _names_no_target(self, path: Path) -> bool:
        """Such a table would serve for any language, even for `zxx`, which stands for none."""
        try:
            return any(True for _ in read_rows([path], (self.source, "zxx")))
        except UnknownColumns:
            return False


def terms_of(glossaries: Mapping[str, Glossary]) -> dict[str, dict[str, str]]:
    return {tag: dict(glossary.pairs) for tag, glossary in glossaries.items()}
