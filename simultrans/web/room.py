"""A room: one speaker's transcripts and state. Only the event loop's thread changes it."""

import asyncio
import json
import logging
import time
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from simultrans.data import units
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.translation import Progress
from simultrans.web.journal import Journal, Record
from simultrans.web.transcript import Transcript

_WORDS_PER_MESSAGE = 1000

log = logging.getLogger(__name__)


class Room:
    def __init__(self, id: str, header: Record, journal: Journal | None) -> None:
        self.id, self.journal, self.opened = id, journal, float(header["opened"])
        self.source: str = header["source"]
        self.targets = {tag: Transcript(tag, gap) for tag, gap in header["targets"].items()}
        self.heard = Transcript(self.source, header["source_gap"])
        self.transcripts = {self.source: self.heard} | self.targets
        self.state = "waiting"  # Then live, paused or ended.
        self.lag: float | None = None
        self.glossary: dict[str, dict[str, str]] | None = None  # By target language.
        self.context: str | None = None
        self.checkpoint: dict[str, Any] = {}  # Of the source transcript.
        self.listeners = 0
        self.unsaved = ""  # Why its files cannot be written.
        self._ends: dict[int, tuple[bool, bool]] = {}  # Whether each line was bare, and marked.
        self._progress = {tag: (Progress(0), "") for tag in self.targets}  # With its translator.
        self._began: float | None = None  # By the system's clock, which outlasts this process.
        self._changes = {tag: asyncio.Event() for tag in self.transcripts}
        self._messages: dict[str, dict[int, tuple[str, int]]] = {t: {} for t in self.transcripts}

    @property
    def inbox_path(self) -> Path | None:
        return self.journal.path.with_suffix(".inbox") if self.journal else None

    def now(self) -> float:
        """Seconds since the speaker's first input."""
        if self._began is None:
            self.record({"began": time.time()})
        return max(time.time() - (self._began or 0), 0)

    @contextmanager
    def saving(self) -> Iterator[None]:
        try:
            yield
            self.unsaved = ""
        except OSError as error:
            if not self.unsaved:
                log.warning(f"Cannot write the room {self.id[:8]}… to --out: {error.strerror}.")
            self.unsaved = error.strerror or "cannot write"

    def save(self, *records: Record) -> None:
        if self.journal:
            with self.saving():
                self.journal.append(*records)

    def record(self, record: Record) -> None:
        self.save(record)
        self.apply(record)

    def record_translation(
        self, language: str, lines: Sequence[Record], progress: Progress, model: str
    ) -> None:
        before, known_model = self._progress[language]
        sources = ChainMap({x["line"]: x["source"] for x in lines}, self.targets[language].sources)
        # The last words of a sentence may have drawn no words of their own.
        amended = [
            {"line": line, "words": [], "source": said}
            for line in range(before.line, progress.line)
            if line in sources and sources[line] != (said := self.heard.sources.get(line, ""))
        ]
        if lines or progress != before:
            same = progress[:2] == before[:2] and model == known_model
            kept = len(before.written) * (same and len(before.written) <= len(progress.written))
            fields = progress._asdict() | {"kept": kept, "written": progress.written[kept:]}
            fields |= {"model": model} if model != known_model else {}
            self.record({"language": language, "lines": [*lines, *amended], "progress": fields})

    def apply(self, record: Record) -> None:
        for line in record.get("heard", ()):
            words = [(self.heard.gap + units.spell(word), at) for word, at in line["words"]]
            said = self.heard.sources.get(line["line"], "") + "".join(text for text, _ in words)
            self.heard.add(line["line"], words, said.strip())
            if "end" in line:
                self._ends[line["line"]] = line["end"]
            self._wake(self.source)
        for line in record.get("lines", ()):
            self.targets[record["language"]].add(line["line"], line["words"], line["source"])
            self._wake(record["language"])
        if fields := record.get("progress"):
            before, model = self._progress[record["language"]]
            written = [*before.written[: fields["kept"]], *fields["written"]]
            progress = Progress(fields["line"], fields["start"], written)
            self._progress[record["language"]] = progress, fields.get("model", model)
        self.checkpoint = record.get("checkpoint", self.checkpoint)
        self._began = record.get("began", self._began)
        self.lag = record.get("lag", self.lag)
        self.glossary = record.get("glossary", self.glossary)
        self.context = record.get("context", self.context)
        if "ended" in record:
            self.set_state("ended")
        elif "began" in record and self.state == "waiting":
            self.state = "paused"

    def progress(self, language: str, model: str) -> Progress:
        """Another model's tokens mean nothing to this one, which starts their clause again."""
        progress, known = self._progress[language]
        return progress if model == known else progress._replace(written=())

    def ended_sentences(self, unit: units.Unit) -> list[Sentence]:
        """Those that some language has yet to finish."""
        sentences, count = [], 0
        for line in range(min(p.line for p, _ in self._progress.values()), self._open_line):
            if line in self._ends:
                timed, (bare, marked) = self.heard.timed_words(line, unit), self._ends[line]
                words, times, size = (
                    tuple(w for w, _ in timed),
                    tuple(t for _, t in timed),
                    len(timed),
                )
                whole = Sentence(line, words, times, size, size, size, True, marked, bare)
                sentences.append(whole._replace(first=count))
                count += size
        return sentences

    def open_sentence(self, unit: units.Unit) -> tuple[int, list[tuple[str, float]]]:
        """Its line, and its settled words with their times."""
        return self._open_line, self.heard.timed_words(self._open_line, unit)

    @property
    def _open_line(self) -> int:
        last = next(reversed(self.heard.sources), 0)
        return last + (last in self._ends)

    def set_state(self, state: str) -> None:
        if self.state not in (state, "ended"):
            self.state = state
            for language in self.transcripts:
                self._wake(language)

    def _wake(self, language: str) -> None:
        self._messages[language].clear()
        self._changes[language].set()
        self._changes[language] = asyncio.Event()

    async def changed(self, language: str) -> None:
        await self._changes[language].wait()

    def message(self, language: str, after: int) -> tuple[str, int]:
        """For a listener who has `after` words, and how many it then has. All who keep up get the
        same text, so it is made once."""
        made, transcript = self._messages[language], self.transcripts[language]
        if after not in made:
            made.clear()
            count = min(len(transcript.entries), after + _WORDS_PER_MESSAGE)
            behind = count < len(transcript.entries) and self.state == "ended"
            fields = {"type": "words", "after": after, "count": count}
            fields |= {"state": "paused" if behind else self.state}
            fields |= {"lines": transcript.lines(after, count)}
            made[after] = json.dumps(fields, ensure_ascii=False), count
        return made[after]
