"""From a room's inbox to its source transcript, and on to its translations, talk after talk."""

import asyncio
import json
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from simultrans.data import units
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.source import Source
from simultrans.live.text.context import recogniser_prompt
from simultrans.rooms import events
from simultrans.rooms.events import Event, Item
from simultrans.rooms.intake import Intake
from simultrans.rooms.models import Models
from simultrans.rooms.room import Room
from simultrans.rooms.state import BYTES_PER_SECOND, Load, RoomState, changed_terms
from simultrans.rooms.talk import Talk
from simultrans.rooms.transcription import Transcription
from simultrans.rooms.translations import Translations

_TRIES = 3  # Of an item, before it is given up.
_TOLD_SECONDS = 60  # For which a warning about the input is shown.


class Pipeline:
    """It goes on from wherever the room's state stands, also after a failure of its own."""

    def __init__(self, room: Room, models: Models) -> None:
        self.room = room
        self._models = models
        self.intake = Intake(room, models)
        self.errors: deque[str] = deque(maxlen=8)  # For the speaker.
        self.translations = Translations(room, models, self.errors.append)
        self.file_terms = models.terms  # The server's, or its own file's. Set before it starts.
        self._compiled: events.TermsChanged | None = None
        self._settings: object = None  # Those that are in use.
        self._warning = "", 0.0
        self._transcription: Transcription | None = None
        self._talk = 0  # Which that is of.
        self._recorded = 0  # The words of its open line that are in the state.
        self.heard: Sequence[str] = ()
        self.taken = room.state.checkpoint.done  # The id of the last item that it has begun on.
        self._working: Item | None = None
        self._tries = Counter[int]()
        self.ready = False  # Whether it has taken up the state.

    def terms(self, change: events.TermsChanged | None = None) -> events.Terms:
        """Those in force, or those that would be after a change."""
        own = changed_terms(self.room.state.terms, change) if change else self.room.state.terms
        base = {} if own.replaces else self.file_terms
        merged = {tag: {**base.get(tag, {}), **own.terms.get(tag, {})} for tag in base | own.terms}
        return {tag: {a: b for a, b in merged[tag].items() if a.strip() and b} for tag in merged}

    async def use_settings(self) -> None:
        """The room's terms and lag, and the talk's title and context, from the next word on."""
        state = self.room.state
        while self._compiled is not state.terms:
            wanted = state.terms
            compiled = await asyncio.to_thread(self._models.compile, self.terms())
            if wanted is state.terms:
                self.translations.glossaries = compiled
                self._compiled = wanted
        about = self._models.about(state.current)
        settings = id(self.translations.glossaries), state.lag, about, id(self._transcription)
        if settings == self._settings:
            return
        self._settings = settings
        self.translations.use_settings()
        glossaries = self.translations.glossaries
        if self._transcription:
            self._transcription.context = recogniser_prompt(about, glossaries.values())
            self._transcription.segmentations = {
                tag: replace(
                    self._models.segmentations[tag],
                    glossaries=tuple(each for pair, each in glossaries.items() if pair[0] == tag),
                )
                for tag in self._models.sources
            }

    def warn(self, text: str) -> None:
        self._warning = text, time.monotonic() + _TOLD_SECONDS

    @property
    def warning(self) -> str:
        text, until = self._warning
        return text if time.monotonic() < until else ""

    async def run(self) -> None:
        room = self.room
        self.ready = False
        await self.use_settings()
        await room.do(self._start_again)
        self.ready = True
        room.changed.send()
        while True:
            await room.changed.until(
                lambda: self.waiting or self.translations.broken or self.translations.has_finished
            )
            if self.translations.broken:
                raise self.translations.broken
            if self.translations.has_finished:
                await room.do(self.translations.finished)
            elif item := next(iter(self.waiting), None):
                self._working = item
                self.taken = item.id
                await self._take(item)
                self._working = None
                self._tries.pop(item.id, None)
                room.changed.send()

    @property
    def waiting(self) -> list[Item]:
        """The next item, if there is one."""
        inbox = self.room.state.inbox
        first = max(self.taken + 1 - inbox[0].id, 0) if inbox else 0
        return list(islice(inbox, first, first + 1))

    def _start_again(self, state: RoomState) -> list[Event]:
        self.translations.stop()
        self.room.struck.clear()  # What is taken up lacks those words, so they cannot come back.
        self.translations.broken = None
        self._transcription = None
        self._talk = 0
        for talk in state.talks.values():
            if talk.over and not all(map(talk.is_translated, talk.targets)):
                self.translations.begin(talk, talk.untranslated())
        checkpoint = state.checkpoint
        if item := self._working:
            self._working = None
            self._tries[item.id] += 1
            if self._tries[item.id] >= _TRIES:
                self.errors.append("Some speech could not be recognised. Please say it again.")
                fields = {key: value for key, value in checkpoint.fields.items() if key != "speech"}
                checkpoint = events.Checkpoint(item.id, fields)
        self.taken = checkpoint.done
        if not state.current.over:
            self._take_up(state.current, checkpoint.fields)
        return [] if checkpoint is state.checkpoint else [checkpoint]

    def _take_up(self, talk: Talk, saved: dict[str, Any]) -> None:
        models = self._models
        source = Source(models.segmentations[models.sources[0]], models.silence)
        sentences = talk.untranslated()
        settled = talk.heard_words(talk.open_line)
        count = sum(len(sentence.words) for sentence in sentences)
        last = source.restore(talk.open_line, count, settled, saved.get("source", {}))
        self.heard = last.words
        self._recorded = len(settled)
        self._talk = talk.number
        self._settings = None
        segmentations = {tag: models.segmentations[tag] for tag in models.sources}
        new_transcriber = partial(models.new_transcriber, self.warn)
        self._transcription = Transcription(source, segmentations, new_transcriber, saved)
        sentences.append(last._replace(language=self._transcription.language))
        self.translations.begin(talk, sentences)

    async def _take(self, item: Item) -> None:
        room = self.room
        speaks = item.kind in ("text", "samples")
        if item.kind in ("talk", "end_talk") or (room.state.current.over and not speaks):
            await room.do(partial(self._turn, item))
            return
        if speaks and (room.state.current.over or not room.state.current.started):
            await room.do(self._start_talk)
        if self._talk != room.state.current.number:
            self._take_up(room.state.current, room.state.checkpoint.fields)
        await self.use_settings()
        assert self._transcription is not None
        steps = self._transcription.take(item, lambda: self.waiting_seconds)
        speech = self._models.hears and item.kind != "text"
        while heard := await self._models.next_of(steps, speech):
            received = item.received or time.monotonic()
            await self._pass_on([s._replace(received=received) for s in heard.sentences], heard[1])
            if item.kind == "text":
                return

    async def _pass_on(self, sentences: list[Sentence], saved: dict[str, Any] | None) -> None:
        assert self._transcription is not None
        room = self.room
        language = room.state.current.heard.language
        if saved:
            new = [event for sentence in sentences for event in self._settled(sentence, language)]
            await room.record(*new, events.Checkpoint(saved.pop("done"), saved))
        self.heard = self._transcription.source.words
        if sentences:
            last = sentences[-1]
            room.set_draft(self._talk, language, last.line, self._models.unsettled(last))
        self.translations.add(self._talk, sentences)

    def _settled(self, sentence: Sentence, language: str) -> list[Event]:
        gap = units.gap(self._models.unit(sentence.language))
        timed = list(zip(sentence.words[: sentence.settled], sentence.times, strict=False))
        words = [(gap + units.spell(w), round(at, 3)) for w, at in timed[self._recorded :] if w]
        self._recorded = 0 if sentence.ended else sentence.settled
        spoken = sentence.language if len(self._models.sources) > 1 else ""
        new: list[Event] = []
        if words:
            new.append(events.Said(self._talk, sentence.line, language, words, spoken=spoken))
        if sentence.ended:
            new.append(events.LineEnded(self._talk, sentence.line, sentence.bare, sentence.marked))
        return new

    def _start_talk(self, state: RoomState) -> list[Event]:
        """Whatever is said after a talk has ended begins the next."""
        number = state.current.number
        if not state.current.over:
            return [events.TalkStarted(number, time.time())]
        return [
            events.TalkBegan(number + 1, time.time()),
            events.TalkStarted(number + 1, time.time()),
        ]

    def _turn(self, item: Item, state: RoomState) -> list[Event]:
        """End the talk, whose last sentence a pause has finished, and perhaps begin the next.
        Its translations go on by themselves."""
        saved = {key: state.checkpoint.fields.get(key) for key in ("language", "fixed")}
        if item.kind == "language":
            saved = {"language": item.text or saved["language"], "fixed": item.text or None}
        new = [*self.ending(state), events.Checkpoint(item.id, saved | {"ahead": None})]
        if item.kind == "talk":
            about = json.loads(item.text)
            number = state.current.number + 1
            new.append(events.TalkBegan(number, time.time()))
            new.append(events.Described(number, about["title"] or "", about["context"]))
        self._transcription = None
        self._talk = 0
        self.heard = ()
        self.warn("")
        return new

    def ending(self, state: RoomState) -> list[Event]:
        talk = state.current
        if talk.over:
            return []
        return [events.TalkEnded(talk.number, talk.words, talk.open_line, self.terms())]

    @property
    def _unbegun(self) -> Load:
        """A recogniser's thread may ask too."""
        state = self.room.state
        done = state.loads.get(self.taken, state.load_done)
        return Load(state.load.words - done.words, state.load.bytes - done.bytes)

    @property
    def waiting_seconds(self) -> float:
        return self._unbegun.bytes / BYTES_PER_SECOND

    @property
    def backlog_words(self) -> int:
        translating = max((channel.backlog for channel in self.translations.busy), default=0)
        return self._unbegun.words + translating

    @property
    def transcribed(self) -> bool:
        return self.ready and not (self._working or self.waiting)

    @property
    def idle(self) -> bool:
        return self.transcribed and not self.translations.busy

    @property
    def delay(self) -> float:
        """Seconds by which the server is behind the speaker."""
        times = [channel.since for channel in self.translations.busy]
        times += [item.received for item in (self._working, *self.waiting) if item]
        now = time.monotonic()
        return max(now - min(filter(None, times), default=now), self.waiting_seconds)

    @property
    def lag(self) -> int:
        translation = self.translations.latest(self._talk)
        if not (translation and self._transcription):
            return 0
        return max(translation.lag(self._transcription.source), 0)

    @property
    def language(self) -> str:
        if self._transcription:
            return self._transcription.language
        return self.room.state.checkpoint.fields.get("language") or self._models.sources[0]
