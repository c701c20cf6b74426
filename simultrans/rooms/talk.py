"""One talk: its transcripts, and how far each translation has come."""

from dataclasses import replace

from simultrans.data import units
from simultrans.live.segmentation.sentences import Sentence
from simultrans.rooms import events
from simultrans.rooms.transcript import Line, Transcript

SEVERAL = "mul"  # The tag of a source transcript that changes its language from line to line.


class Talk:
    def __init__(self, began: events.TalkBegan, room: events.Opened) -> None:
        self.number = began.talk
        self.began = began.time
        self.started = False
        self.ending: events.TalkEnded | None = None
        self.exported = False
        self.title = ""
        self.context: str | None = None
        self.reached = {tag: events.Reached(self.number, tag, 0) for tag in room.targets}
        self._room = room
        self.forget_lines()
        self.has_lines = True

    def forget_lines(self) -> None:
        """An exported talk's lines stay in the store until someone asks for them."""
        room = self._room
        self.has_lines = False
        self.heard = Transcript(SEVERAL if len(room.sources) > 1 else room.sources[0])
        self.targets = {tag: Transcript(tag) for tag in room.targets}
        self.transcripts = {self.heard.language: self.heard} | self.targets
        self.struck: set[int] = set()
        self.spoken: dict[int, str] = {}  # Each line's language, where there are several.
        self.ends: dict[int, events.LineEnded] = {}
        self.clean: dict[tuple[int, str], str] = {}  # By line and language.
        self.outdated: set[tuple[int, str]] = set()  # Translations of lines since corrected.
        self.edits = 0  # Counts the changes to what had been said.

    def apply(self, event: events.TalkEvent) -> None:
        match event:
            case events.TalkStarted():
                self.started = True
                self.began = event.time
            case events.Described():
                self.title = event.title
                self.context = event.context
            case events.TalkEnded():
                self.ending = event
            case events.Exported():
                self.exported = event.done
            case events.Reached():
                self.reached[event.language] = event
            case events.Said():
                self._add(event)
            case events.LineEnded():
                self.ends[event.line] = event
            case events.Cleaned():
                self.clean[event.line, event.language] = event.text
            case events.LineEvent():
                self.edits += 1
                self._edit(event)

    def _add(self, said: events.Said) -> None:
        if said.spoken:
            self.spoken[said.line] = said.spoken
        transcript = self.transcripts[said.language]
        transcript.add(said.line, said.words, said.source)
        heard = self.heard.lines.get(said.line)
        if heard and (transcript is self.heard or heard.rewritten is not None):
            transcript.lines[said.line].source = heard.text.strip()

    def _edit(self, event: events.LineEvent) -> None:
        number = event.line
        match event:
            case events.Struck():
                self.struck.add(number)
                for language, transcript in self.transcripts.items():
                    transcript.blank(number)
                    self.clean.pop((number, language), None)
            case events.Unstruck():
                self.struck.discard(number)
                for language, fields in event.lines.items():
                    line = Line(**fields)
                    self.transcripts[language].revise(number, replace(line, words=list(line.words)))
                if self.heard.lines.get(number, Line()).rewritten is not None:
                    self.outdated |= {(number, language) for language in self.targets}
            case events.Corrected():
                self._rewrite(self.heard, number, self.gap_of(number) + event.text, event.text)
                for language in self.targets:
                    self.outdated.add((number, language))
                    self.clean.pop((number, language), None)
            case events.Rewritten():
                self.outdated.discard((number, event.language))
                source = self.heard.lines.get(number, Line()).source
                self._rewrite(self.targets[event.language], number, event.text, source)

    @staticmethod
    def _rewrite(transcript: Transcript, number: int, text: str, source: str) -> None:
        words = transcript.lines.get(number, Line()).words
        transcript.revise(number, Line(words, source, text))

    @property
    def over(self) -> bool:
        return self.ending is not None

    @property
    def words(self) -> int:
        return self.ending.words if self.ending else len(self.heard.places)

    @property
    def open_line(self) -> int:
        """All lines before it have ended."""
        last = max(next(reversed(self.heard.lines), 0), next(reversed(self.ends), 0))
        return last + 1 if last in self.ends else last

    def is_translated(self, language: str) -> bool:
        """Whether it is over, and no more words will come in that language."""
        if self.ending is None:
            return False
        return language not in self.reached or self.reached[language].at_line >= self.ending.lines

    @property
    def to_translate_again(self) -> list[tuple[int, str]]:
        """Once the live translation is past them."""
        return sorted(
            (line, language)
            for line, language in self.outdated
            if line not in self.struck and line < self.reached[language].at_line
        )

    def language_of(self, line: int) -> str:
        return self.spoken.get(line, self._room.sources[0])

    def gap_of(self, line: int) -> str:
        return self._room.gaps[self.language_of(line)]

    def heard_words(self, line: int) -> events.Timed:
        if (
            line in self.struck
        ):  # Stand-ins keep its length, so that it goes on and ends as it would.
            return [("x", time) for _, time in self.heard.lines.get(line, Line()).words]
        unit: units.Unit = "word" if self.gap_of(line) else "char"
        timed = self.heard.lines.get(line, Line()).timed()
        return [(word, time) for text, time in timed for word in units.split_rest(text, unit)]

    def sentence(self, line: int, first: int = 0) -> Sentence:
        """A line that has ended, after so many words of others."""
        timed = self.heard_words(line)
        words = tuple(word for word, _ in timed)
        times = tuple(time for _, time in timed)
        size = len(timed)
        end = self.ends[line]
        sentence = Sentence(line, words, times, size, size, size, True, end.marked, end.bare)
        return sentence._replace(first=first, language=self.language_of(line))

    def untranslated(self) -> list[Sentence]:
        """The ended sentences that some language has yet to finish."""
        reached = min((each.at_line for each in self.reached.values()), default=self.open_line)
        sentences = []
        count = 0
        for line in range(reached, self.open_line):
            if line in self.ends:
                sentences.append(self.sentence(line, count))
                count += len(sentences[-1].words)
        return sentences
