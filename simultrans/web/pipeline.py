"""A room's one task: from its inbox to its source transcript, and on to its translations."""

import asyncio
import json
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from simultrans.data import units
from simultrans.data.languages import closest_language
from simultrans.errors import UserError
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.source import Source
from simultrans.live.text.context import recogniser_prompt
from simultrans.live.text.glossary import Glossary
from simultrans.live.translation import Position, Translation, Word
from simultrans.web.channel import AsSaid, Channel, Report, Stretch
from simultrans.web.inbox import Inbox, Item
from simultrans.web.intake import Intake
from simultrans.web.messages import About
from simultrans.web.room import Room
from simultrans.web.rooms import Rooms
from simultrans.web.transcription import Heard, Transcription
from simultrans.web.workers import Pair, Workers

BEHIND_SECONDS = 3.0  # Past this delay the speaker is told.
_POLL_SECONDS = 0.05

log = logging.getLogger(__name__)


class Pipeline:
    """It goes on from wherever the room's journal and inbox stand."""

    def __init__(self, room: Room, workers: Workers, rooms: Rooms) -> None:
        self.room = room
        self._workers = workers
        self._rooms = rooms
        self.inbox = Inbox(room.inbox_path, room.talk.checkpoint.get("done", 0))
        unit = workers.unit(workers.sources[0])
        self.intake = Intake(room, self.inbox, unit, workers.silence, workers.hears)
        self.errors: deque[str] = deque(maxlen=8)  # For the speaker.
        self.warning = ""
        self.finished = asyncio.Event()
        self._working: Item | None = None
        self._turned = 0  # The id of the last item that began a talk.
        self._glossaries: Mapping[Pair, Glossary] = workers.glossaries_of(room)
        self._take_up_talk()

    def _take_up_talk(self) -> None:
        talk = self.room.talk
        workers = self._workers
        self._source = Source(workers.segmentations[workers.sources[0]], workers.silence)
        sentences = talk.sentences()
        (line, settled) = talk.open_sentence()
        count = sum(len(s.words) for s in sentences)
        state = talk.checkpoint.get("source", {})
        last = self._source.restore(line, count, settled, state)
        self._heard = last.words
        self._recorded = len(settled)
        new_transcriber = partial(workers.new_transcriber, partial(setattr, self, "warning"))
        ordered = {tag: workers.segmentations[tag] for tag in workers.sources}
        self._transcription = Transcription(self._source, ordered, new_transcriber, talk.checkpoint)
        sentences.append(last._replace(language=self._transcription.language))
        self._channels: dict[str, Channel] = {}
        self.use_settings()
        for tag in workers.targets:
            new = partial(self._new_stretch, tag)
            publish = partial(self._publish, tag)
            self._channels[tag] = channel = Channel(new, publish, partial(self._drafting, tag))
            reached = talk.progress(tag)[0].line
            left = [s for s in sentences if s.line >= reached and (s.words or s.ended)]
            workers.scheduler.add(channel, [s._replace(received=time.monotonic()) for s in left])

    def _drafting(self, language: str) -> bool:
        return bool(self.room.drafting.get(language))

    def _new_stretch(self, language: str, first: Sentence) -> Stretch:
        live = self._workers.lives.get((first.language, language))
        stretch = Stretch(first.language, live, live.new_translation() if live else AsSaid())
        progress, model = self.room.talk.progress(language)
        if progress.line != first.line:
            progress = Position(first.line)
        elif live and model != live.fingerprint:  # Its tokens mean nothing to another model.
            progress = progress._replace(written=())
        stretch.translation.resume(progress)
        self._set_up(stretch, language)
        return stretch

    def check_audio(self, out: Path | None) -> None:
        if self.inbox.seconds and not self._workers.hears:
            raise UserError(f"{out} holds speech that is still to be recognised. Give --asr.")

    def start(self, ended: Callable[["Pipeline"], None]) -> None:
        """`ended` is told when the end has been asked for, and all is in the transcripts."""
        self._ended = ended
        self.task = asyncio.create_task(self._run())

    def use_settings(self, glossaries: Mapping[Pair, Glossary] | None = None) -> None:
        """The room's lag, the talk's title and context, and these terms, from the next word on."""
        if glossaries is not None:
            self._glossaries = glossaries
        transcription = self._transcription
        terms = self._glossaries.items()
        transcription.segmentations = {
            tag: replace(
                own, glossaries=tuple(each for (source, _), each in terms if source == tag)
            )
            for tag, own in transcription.segmentations.items()
        }
        about = self._workers.about(self.room.talk)
        transcription.context = recogniser_prompt(about, self._glossaries.values())
        for language, channel in self._channels.items():
            for stretch in channel.stretches:
                self._set_up(stretch, language)

    def _set_up(self, stretch: Stretch, language: str) -> None:
        if isinstance(translation := stretch.translation, Translation):
            glossary = self._glossaries.get((stretch.language, language))
            about = self._workers.about(self.room.talk)
            preparer = translation.preparer
            preparer.preparation = replace(preparer.preparation, glossary=glossary, about=about)
            translation.wanted_lag = self.room.lag

    def set_lag(self, lag: float) -> None:
        if self._workers.lag is None:
            raise UserError("This server's policy takes no lag. Start it with --policy auto.")
        self.room.record({"lag": lag})
        self.use_settings()

    def set_language(self, label: str | None) -> None:
        sources = self._workers.sources
        if not (found := label and closest_language(label, sources)) and label:
            raise UserError(f"This room's speakers may speak only: {', '.join(sources)}.")
        self.intake.turn("language", found or "")

    def ask_for_talk(self, about: About) -> None:
        self.intake.turn("talk", about.model_dump_json(include={"title", "context"}))

    async def next_talk(self, about: About) -> None:
        """Returns once all that was accepted is in this talk, and the next has begun."""
        self.ask_for_talk(about)
        self.inbox.save()
        wanted = self.inbox.speakers.last_id
        while self._turned < wanted and not self.finished.is_set():
            await asyncio.sleep(_POLL_SECONDS)

    async def _turn_talk(self, item: Item) -> None:
        while any(channel.since is not None for channel in self._channels.values()):
            await asyncio.sleep(_POLL_SECONDS)
        own = self._transcription
        checkpoint = {"done": item.id, "ahead": None, "language": own.language, "fixed": own.fixed}
        about = {key: value for key, value in json.loads(item.text).items() if value is not None}
        record = {"title": ""} | about | {"checkpoint": checkpoint}
        while not self._rooms.next_talk(self.room, record):
            await asyncio.sleep(10 * _POLL_SECONDS)  # The disk is full.
        self._turned = item.id
        self.warning = ""
        self.inbox.release(item.id)
        self.inbox.erase_released()
        self._take_up_talk()

    async def _run(self) -> None:
        while True:
            self._notice_stop()
            self._working = item = await self.inbox.take()
            if item.kind == "talk":
                await self._turn_talk(item)
                self._working = None
                continue
            if item.kind in ("text", "samples") and self.room.state == "waiting":
                self.room.set_state("live")
            steps = self._transcription.take(item, lambda: self.inbox.seconds)
            try:
                await self._transcribe(item, steps)
            except Exception as error:
                log.warning("Some input could not be transcribed.", exc_info=error)
                self.errors.append("Some speech could not be recognised. Please say it again.")
                self._transcription.drop_window()
            self._working = None

    async def _transcribe(self, item: Item, steps: Iterator[Heard]) -> None:
        speech = self._workers.hears and item.kind != "text"
        while heard := await self._workers.next_of(steps, speech):
            sentences = [s._replace(received=item.received or time.monotonic()) for s in heard[0]]
            lines = []
            for sentence in sentences:
                timed = zip(sentence.words[: sentence.settled], sentence.times, strict=False)
                new = [(word, round(at, 3)) for word, at in list(timed)[self._recorded :] if word]
                end = {"end": [sentence.bare, sentence.marked]} if sentence.ended else {}
                fields = {"line": sentence.line, "words": new} | end
                fields |= {"language": sentence.language} if len(self.room.sources) > 1 else {}
                if new or end:
                    lines.append(fields)
                self._recorded = 0 if sentence.ended else sentence.settled
            if heard.checkpoint:
                self.room.record({"heard": lines, "checkpoint": heard.checkpoint})
                if not self.room.unsaved:
                    self.inbox.release(heard.checkpoint["done"])
            self._heard = self._source.words
            if sentences:
                self.room.set_draft(self.room.talk.heard.language, *self._unsettled(sentences[-1]))
            for channel in self._channels.values():
                self._workers.scheduler.add(channel, sentences)
            if item.kind == "text":
                return

    def _unsettled(self, sentence: Sentence) -> tuple[int, str]:
        gap = units.gap(self._workers.unit(sentence.language))
        return sentence.line, "".join(
            gap + units.spell(w) for w in sentence.words[sentence.settled :]
        )

    def _publish(self, language: str, report: Report) -> None:
        (spoken, live, translation) = report.stretch
        workers = self._workers
        lines = []
        for line, group in groupby(report.words, key=lambda word: word.line):
            words = list(group)
            unit = workers.unit(language if live else spoken)
            timed = [(_spaced(word, unit), round(word.spoken, 3)) for word in words]
            source = units.join(filter(None, words[-1].source), workers.unit(spoken))
            lines.append({"line": line, "words": timed, "source": source})
            workers.metrics.words.labels(language).inc(len(words))
            workers.metrics.delay.observe(time.monotonic() - words[0].received)
        room = self.room
        model = live.fingerprint if live else ""
        if record := room.talk.translation_record(language, lines, report.progress, model):
            room.record(record)
        if sentence := translation.sentence:
            # The last draft stays until there is a new one, less the words that are committed.
            line, shown = room.talk.drafts.get(language, (0, ""))
            new = "".join(text for each in lines for text, _ in each["words"])
            kept = shown.removeprefix(new) * (line == sentence.line and shown.startswith(new))
            draft = kept if report.draft is None else report.draft
            room.set_draft(language, sentence.line, draft if live else self._unsettled(sentence)[1])
        if report.failure:
            self.errors.append(report.failure)
        self._notice_stop()

    @property
    def idle(self) -> bool:
        translating = any(channel.since is not None for channel in self._channels.values())
        return not (translating or self._working or self.inbox)

    @property
    def finishing(self) -> bool:
        """Whether a pause or the end has been accepted, and what came before it is not all out."""
        return bool(self.inbox.speakers.stop) and not self.idle

    def _notice_stop(self) -> None:
        if self.idle and self.inbox.speakers.stop == "end":
            self._ended(self)
        elif self.idle and self.inbox.speakers.stop and self.room.state == "live":
            self.room.set_state("paused")
            self.inbox.erase_released()

    def close(self) -> None:
        """Whatever is not done is left in the inbox."""
        self.task.cancel()
        for channel in self._channels.values():
            self._workers.scheduler.remove(channel)
        self.inbox.save()
        self.inbox.close()

    @property
    def backlog_words(self) -> int:
        return self.inbox.words + max((c.backlog for c in self._channels.values()), default=0)

    @property
    def delay(self) -> float:
        """Seconds by which the server is behind the speaker."""
        times = [channel.since for channel in self._channels.values()]
        times += [item.received for item in (self._working, self.inbox.oldest) if item]
        now = time.monotonic()
        return max(now - min(filter(None, times), default=now), self.inbox.seconds)

    def status(self) -> dict[str, Any]:
        room = self.room
        delay = self.delay
        over = self.room.state == "ended"
        last = (c.stretches[-1].translation for c in self._channels.values() if c.stretches)
        lag = next((each.lag(self._source) for each in last if isinstance(each, Translation)), 0)
        counts = list(map(len, self._workers.terms_of(room).values()))
        own = self._transcription
        return {
            "type": "status",
            "state": room.state,
            "finishing": self.finishing and not over,
            "heard": units.join(self._heard, self._workers.unit(own.language)),
            "language": own.language,
            "fixed_language": own.fixed,
            "talk": room.talk.number,
            "title": room.talk.title,
            "lag": max(lag, 0),
            "wanted_lag": room.lag or self._workers.lag,
            "delay": 0.0 if over else round(delay, 1),
            "behind": delay > BEHIND_SECONDS and not over,
            "listeners": room.listeners,
            "terms": max(counts, default=None if room.glossary is None else 0),
            "unsaved": room.unsaved or self.inbox.unsaved,
            "warning": " ".join(
                filter(None, [self.warning, *{c.outage for c in self._channels.values()}])
            ),
        }


def _spaced(word: Word, unit: units.Unit) -> str:
    return str(word) if word.joins or unit == "char" else f" {word}"
