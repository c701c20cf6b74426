"""A room's one task: from its inbox to its source transcript, and on to its translations."""

import asyncio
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
from simultrans.errors import UserError
from simultrans.live.text.context import recogniser_prompt
from simultrans.live.text.glossary import Glossary
from simultrans.live.translation import Word
from simultrans.web.inbox import Inbox, Item
from simultrans.web.intake import Intake
from simultrans.web.room import Room
from simultrans.web.scheduler import Channel, Report
from simultrans.web.transcription import Heard, Transcription
from simultrans.web.workers import Workers

BEHIND_SECONDS = 3.0  # Past this delay the speaker is told.

log = logging.getLogger(__name__)


class Pipeline:
    """It goes on from wherever the room's journal and inbox stand."""

    def __init__(self, room: Room, workers: Workers) -> None:
        self.room, self._workers = room, workers
        self.inbox = Inbox(room.inbox_path, room.checkpoint.get("done", 0))
        self._live = live = next(iter(workers.lives.values()))
        self.intake = Intake(room, self.inbox, live.source_unit, live.silence, workers.hears)
        self.errors: deque[str] = deque(maxlen=8)  # For the speaker.
        self.warning = ""
        self.finished = asyncio.Event()
        self._working: Item | None = None
        self._source, sentences = live.new_source(), room.ended_sentences(live.source_unit)
        line, settled = room.open_sentence(live.source_unit)
        count = sum(len(sentence.words) for sentence in sentences)
        state = room.checkpoint.get("source", {})
        sentences += [self._source.restore(line, count, settled, state)]
        self._heard, self._recorded = sentences[-1].words, len(settled)
        new_transcriber = partial(workers.new_transcriber, partial(setattr, self, "warning"))
        self._transcription = Transcription(self._source, new_transcriber, room.checkpoint)
        self._channels: dict[str, Channel] = {}
        for language, own in workers.lives.items():
            publish = partial(self._publish, language)
            self._channels[language] = channel = Channel(own, own.new_translation(), publish)
            channel.translation.resume(progress := room.progress(language, own.fingerprint))
            left = [s for s in sentences if s.line >= progress.line and (s.words or s.ended)]
            workers.scheduler.add(channel, [s._replace(received=time.monotonic()) for s in left])
        self.use_settings(workers.glossaries_of(room))

    def check_audio(self, out: Path | None) -> None:
        if self.inbox.seconds and not self._workers.hears:
            raise UserError(f"{out} holds speech that is still to be recognised. Give --asr.")

    def start(self, ended: Callable[["Pipeline"], None]) -> None:
        """`ended` is told when the end has been asked for, and all is in the transcripts."""
        self._ended, self.task = ended, asyncio.create_task(self._run())

    def use_settings(self, glossaries: Mapping[str, Glossary] | None = None) -> None:
        """The room's lag and context, and these terms, from the next word on."""
        if glossaries is not None:
            self._glossaries = glossaries
        terms = tuple(self._glossaries.values())
        self._source.segmentation = replace(self._source.segmentation, glossaries=terms)
        self._transcription.context = recogniser_prompt(self.context, terms)
        for language, channel in self._channels.items():
            channel.translation.wanted_lag, preparer = self.room.lag, channel.translation.preparer
            glossary = self._glossaries.get(language)
            preparer.preparation = replace(
                preparer.preparation, glossary=glossary, about=self.context
            )

    @property
    def context(self) -> str:
        return self._workers.context if self.room.context is None else self.room.context

    def set_lag(self, lag: float) -> None:
        if self._live.lag is None:
            raise UserError("This server's policy takes no lag. Start it with --policy auto.")
        self.room.record({"lag": lag})
        self.use_settings()

    async def _run(self) -> None:
        while True:
            self._notice_stop()
            self._working = item = await self.inbox.take()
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
                lines += [{"line": sentence.line, "words": new} | end] * bool(new or end)
                self._recorded = 0 if sentence.ended else sentence.settled
            if heard.checkpoint:
                self.room.record({"heard": lines, "checkpoint": heard.checkpoint})
                if not self.room.unsaved:
                    self.inbox.release(heard.checkpoint["done"])
            self._heard = self._source.words
            for channel in self._channels.values():
                self._workers.scheduler.add(channel, sentences)
            if item.kind == "text":
                return

    def _publish(self, language: str, report: Report) -> None:
        live, metrics, lines = self._channels[language].live, self._workers.metrics, []
        for line, group in groupby(report.words, key=lambda word: word.line):
            words = list(group)
            timed = [(_spaced(word, live.target_unit), round(word.spoken, 3)) for word in words]
            source = units.join(filter(None, words[-1].source), live.source_unit)
            lines.append({"line": line, "words": timed, "source": source})
            metrics.words.labels(language).inc(len(words))
            metrics.delay.observe(time.monotonic() - words[0].received)
        self.room.record_translation(language, lines, report.progress, live.fingerprint)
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
            self.inbox.save()  # To delete the last of the audio.

    def close(self) -> None:
        """Whatever is not done is left in the inbox."""
        self.task.cancel()
        for channel in self._channels.values():
            self._workers.scheduler.remove(channel)
        self.inbox.save()
        self.inbox.close()

    @property
    def backlog_words(self) -> int:
        return self.inbox.words + max(channel.backlog for channel in self._channels.values())

    @property
    def delay(self) -> float:
        """Seconds by which the server is behind the speaker."""
        times = [channel.since for channel in self._channels.values()]
        times += [item.received for item in (self._working, self.inbox.oldest) if item]
        now = time.monotonic()
        return max(now - min(filter(None, times), default=now), self.inbox.seconds)

    def status(self) -> dict[str, Any]:
        room, delay, over = self.room, self.delay, self.room.state == "ended"
        translation = next(iter(self._channels.values())).translation
        counts = [len(glossary.pairs) for glossary in self._glossaries.values()]
        return {
            "type": "status",
            "state": room.state,
            "finishing": self.finishing and not over,
            "heard": units.join(self._heard, self._live.source_unit),
            "lag": max(translation.lag(self._source), 0),
            "wanted_lag": room.lag or self._live.lag,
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
