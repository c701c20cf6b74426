"""A room's translations: a channel for each talk and language, whose reports become events."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from simultrans.data import units
from simultrans.errors import UserError
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.text.glossary import Glossary
from simultrans.live.translation import Position, Translation, Word
from simultrans.rooms import events
from simultrans.rooms.channel import AsSaid, Channel, Report, Stretch
from simultrans.rooms.events import Event
from simultrans.rooms.models import Models, Pair
from simultrans.rooms.room import Room
from simultrans.rooms.state import RoomState
from simultrans.rooms.talk import Talk

Glossaries = Mapping[Pair, Glossary]


class Translations:
    def __init__(self, room: Room, models: Models, tell_speaker: Callable[[str], None]) -> None:
        self._room = room
        self._models = models
        self._tell_speaker = tell_speaker
        self._channels: dict[tuple[int, str], Channel] = {}
        self._failed: dict[Channel, int] = {}  # The line that is to be shown as it was said.
        self.glossaries: Glossaries = {}
        self.broken: BaseException | None = None  # If set, it must start again from the state.

    def begin(self, talk: Talk, sentences: Sequence[Sentence]) -> None:
        """Give each language the sentences that it has yet to finish."""
        now = time.monotonic()
        for language, reached in talk.reached.items():
            channel = Channel(
                partial(self._new_stretch, talk, language),
                partial(self._publish, talk.number, language),
                self._broke,
                partial(self._wants_draft, language),
            )
            self._channels[talk.number, language] = channel
            left = [s for s in sentences if s.line >= reached.at_line and (s.words or s.ended)]
            self._models.scheduler.add(channel, [s._replace(received=now) for s in left])

    def add(self, talk: int, sentences: Sequence[Sentence]) -> None:
        for (number, _), channel in self._channels.items():
            if number == talk:
                self._models.scheduler.add(channel, sentences)

    def stop(self, talk: int | None = None) -> None:
        """Those of one talk, or all."""
        for key in [key for key in self._channels if talk in (None, key[0])]:
            channel = self._channels.pop(key)
            self._failed.pop(channel, None)
            self._models.scheduler.remove(channel)

    def finished(self, state: RoomState) -> list[Event]:
        """Let go of the channels that nothing more will come to."""
        new: list[Event] = []
        for (number, language), channel in list(self._channels.items()):
            talk = state.talks.get(number)
            if talk is None:
                self.stop(number)
            elif talk.ending and not channel.busy:
                new.append(events.Reached(number, language, talk.ending.lines))
                del self._channels[number, language]
        return new

    @property
    def has_finished(self) -> bool:
        talks = self._room.state.talks
        return any(
            number not in talks or (talks[number].over and not channel.busy)
            for (number, _), channel in self._channels.items()
        )

    @property
    def busy(self) -> list[Channel]:
        return [channel for channel in self._channels.values() if channel.busy]

    def is_awaited(self, talk: int | None = None, language: str | None = None) -> bool:
        """Whether words are on their way. Those of a translator that has stalled are not."""
        return any(
            channel.busy and not self._models.scheduler.worker_of(channel).stalled
            for key, channel in self._channels.items()
            if talk in (None, key[0]) and language in (None, key[1])
        )

    @property
    def problems(self) -> list[str]:
        return [self._models.scheduler.worker_of(channel).problem for channel in self.busy]

    def latest(self, talk: int) -> Translation | None:
        own = (c for (number, _), c in self._channels.items() if number == talk and c.stretches)
        last = (channel.stretches[-1].translation for channel in own)
        return next((each for each in last if isinstance(each, Translation)), None)

    def use_settings(self) -> None:
        """The room's lag and terms, and each talk's title and context, from the next word on."""
        for (number, language), channel in self._channels.items():
            if talk := self._room.state.talks.get(number):
                for stretch in channel.stretches:
                    self._set_up(stretch, talk, language, self.glossaries)

    def _set_up(self, stretch: Stretch, talk: Talk, language: str, terms: Glossaries) -> None:
        if isinstance(translation := stretch.translation, Translation):
            translation.preparer.preparation = replace(
                translation.preparer.preparation,
                glossary=terms.get((stretch.language, language)),
                about=self._models.about(talk),
            )
            translation.wanted_lag = self._room.state.lag

    def _wants_draft(self, language: str) -> bool:
        return bool(self._room.audience[f"drafts {language}"])

    def _broke(self, error: BaseException | None) -> None:
        if error:
            self.broken = error
            self._room.changed.send()

    def _new_stretch(self, talk: Talk, language: str, first: Sentence) -> Stretch:
        live = self._models.lives.get((first.language, language))
        stretch = Stretch(first.language, live, live.new_translation() if live else AsSaid())
        reached = talk.reached[language]
        position = Position(reached.at_line, reached.start, reached.written)
        if position.line != first.line:
            position = Position(first.line)
        elif live and reached.model != live.fingerprint:  # Its tokens mean nothing to another.
            position = position._replace(written=())
        stretch.translation.resume(position)
        self._set_up(stretch, talk, language, self.glossaries)
        return stretch

    def _publish(self, number: int, language: str, report: Report) -> None:
        channel = self._channels[number, language]
        channel.unpublished += 1

        def command(state: RoomState) -> list[Event]:
            if self._channels.get((number, language)) is not channel or number not in state.talks:
                return []
            return self._events(state.talks[number], language, channel, report)

        def done(result: asyncio.Future[None]) -> None:
            channel.unpublished -= 1
            self._broke(None if result.cancelled() else result.exception())
            self._room.changed.send()

        self._room.do(command).add_done_callback(done)

    def _events(self, talk: Talk, language: str, channel: Channel, report: Report) -> list[Event]:
        spoken, live, _ = report.stretch
        models = self._models
        lines = talk.targets[language].lines
        new: list[Event] = []
        sources = {}
        if report.failure and report.sentence:
            self._failed[channel] = report.sentence.line
            self._tell_speaker(report.failure)
        for line, group in groupby(report.words, key=lambda word: word.line):
            words = list(group)
            failed = self._failed.get(channel) == line
            unit = models.unit(language if live and not failed else spoken)
            timed = [(_spaced(word, unit), round(word.spoken, 3)) for word in words]
            sources[line] = units.join(filter(None, words[-1].source), models.unit(spoken))
            new.append(events.Said(talk.number, line, language, timed, sources[line]))
            half = lines.get(line) if failed else None  # It gives way to all that was said.
            if half and half.rewritten is None and (line, language) not in talk.outdated:
                new.append(events.Rewritten(talk.number, line, language, _joined(timed)))
            models.metrics.words.labels(language).inc(len(words))
            models.metrics.delay.observe(time.monotonic() - words[0].received)
        self._show_draft(talk, language, report, new)

        before = talk.reached[language]
        # The last words of a sentence may have drawn no words of their own.
        for line in range(before.at_line, report.position.line):
            if line in talk.heard.lines and (line in sources or line in lines):
                whole = talk.heard.lines[line].source
                if (sources[line] if line in sources else lines[line].source) != whole:
                    new.append(events.Said(talk.number, line, language, [], whole))
        at_line, start, written = report.position
        model = live.fingerprint if live else ""
        reached = events.Reached(talk.number, language, at_line, start, list(written), model)
        return new if reached == before else [*new, reached]

    def _show_draft(self, talk: Talk, language: str, report: Report, new: list[Event]) -> None:
        if (sentence := report.sentence) is None:
            return
        draft = report.draft
        if report.stretch.live is None:
            draft = self._models.unsettled(sentence)
        elif draft is None:  # The last one stays, less the words that are now committed.
            line, shown = self._room.drafts.get((talk.number, language), (0, ""))
            said = "".join(_joined(each.words) for each in new if isinstance(each, events.Said))
            fits = line == sentence.line and shown.startswith(said) and report.position.line <= line
            draft = shown.removeprefix(said) if fits else ""
        self._room.set_draft(talk.number, language, sentence.line, draft)

    async def whole(
        self, talk: Talk, sentence: Sentence, language: str, terms: Glossaries, urgent: bool
    ) -> str:
        """An ended sentence, translated at once. Unless `urgent`, it gives way to live words."""
        live = self._models.lives.get((sentence.language, language))
        if live is None:
            gap = talk.gap_of(sentence.line)
            return "".join(gap + units.spell(word) for word in sentence.words)
        stretch = Stretch(sentence.language, live, live.new_translation())
        self._set_up(stretch, talk, language, terms)
        words: list[Word] = []
        result: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        def collect(report: Report) -> None:
            words.extend(report.words)
            if result.done():
                return
            if report.away or report.failure:
                result.set_exception(report.away or UserError(report.failure))
            elif channel.since is None:
                result.set_result(None)

        channel = Channel(lambda _: stretch, collect, result.set_exception, lambda: False)
        channel.in_background = not urgent
        self._models.scheduler.add(channel, [sentence._replace(received=time.monotonic())])
        try:
            await result
        finally:
            self._models.scheduler.remove(channel)
        return "".join(_spaced(word, live.target_unit) for word in words)


def _spaced(word: Word, unit: units.Unit) -> str:
    return str(word) if word.joins or unit == "char" else f" {word}"


def _joined(words: events.Timed) -> str:
    return "".join(text for text, _ in words)
