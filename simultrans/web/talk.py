"""One talk: its transcripts, and how far each translation has come. It is what its records say."""

import re
from collections import ChainMap
from collections.abc import Sequence
from typing import Any

from simultrans.data import units
from simultrans.live.segmentation.sentences import Sentence
from simultrans.live.translation import Position
from simultrans.web.journal import Record
from simultrans.web.transcript import Transcript

SEVERAL = "mul"  # The tag of a source transcript that changes its language from line to line.


class Talk:
    def __init__(self, header: Record) -> None:
        self.number: int = header.get("talk", 1)
        self.title = ""
        self.began = float(header["opened"])
        self.over = False
        self.context: str | None = None
        self._first: str = header["source"]
        self._gaps = header["targets"] | {self._first: header["source_gap"]}
        self.struck: set[int] = set()  # Lines.
        self.spoken: dict[int, str] = {}  # Each line's language, where there are several.
        own = SEVERAL if len(header.get("sources", ())) > 1 else self._first
        self.targets = {tag: Transcript(tag, self.struck) for tag in header["targets"]}
        self.heard = Transcript(own, self.struck)
        self.transcripts = {own: self.heard} | self.targets
        self.checkpoint: dict[str, Any] = {}  # Of the source transcript.
        self.drafts: dict[str, tuple[int, str]] = {}  # By language: a line, and its unsure rest.
        self._ends: dict[int, tuple[bool, bool]] = {}  # Whether each line was bare, and marked.
        self._progress = {tag: (Position(0), "") for tag in self.targets}  # With its translator.

    def apply(self, record: Record) -> set[str]:
        """Returns the languages whose readers have news."""
        changed = set()
        for line in record.get("heard", ()):
            if "language" in line:
                self.spoken[line["line"]] = line["language"]
            gap = self._gaps[self.language_of(line["line"])]
            words = [(gap + units.spell(word), at) for word, at in line["words"]]
            said = self.heard.sources.get(line["line"], "") + "".join(text for text, _ in words)
            self.heard.add(line["line"], words, said.strip())
            if "end" in line:
                self._ends[line["line"]] = line["end"]
            changed.add(self.heard.language)
        for line in record.get("lines", ()):
            self.targets[record["language"]].add(line["line"], line["words"], line["source"])
            changed.add(record["language"])
        if fields := record.get("progress"):
            before, model = self._progress[record["language"]]
            written = [*before.written[: fields["kept"]], *fields["written"]]
            progress = Position(fields["line"], fields["start"], written)
            self._progress[record["language"]] = progress, fields.get("model", model)
        self.struck.update(record.get("struck", ()))
        self.checkpoint = record.get("checkpoint", self.checkpoint)
        self.context = record.get("context", self.context)
        self.title = record.get("title", self.title)
        return set(self.transcripts) if record.keys() & {"struck", "title"} else changed

    def translation_record(
        self, language: str, lines: Sequence[Record], progress: Position, model: str
    ) -> Record | None:
        """None if there is nothing new."""
        before, known_model = self._progress[language]
        sources = ChainMap({x["line"]: x["source"] for x in lines}, self.targets[language].sources)
        # The last words of a sentence may have drawn no words of their own.
        amended = [
            {"line": line, "words": [], "source": said}
            for line in range(before.line, progress.line)
            if line in sources and sources[line] != (said := self.heard.sources.get(line, ""))
        ]
        if not lines and progress == before:
            return None
        same = progress[:2] == before[:2] and model == known_model
        kept = len(before.written) * (same and len(before.written) <= len(progress.written))
        fields = progress._asdict() | {"kept": kept, "written": progress.written[kept:]}
        fields |= {"model": model} if model != known_model else {}
        return {"language": language, "lines": [*lines, *amended], "progress": fields}

    def progress(self, language: str) -> tuple[Position, str]:
        """With the fingerprint of the translator that made it."""
        return self._progress[language]

    def language_of(self, line: int) -> str:
        return self.spoken.get(line, self._first)

    def _timed_words(self, line: int) -> list[tuple[str, float]]:
        return self.heard.timed_words(
            line, "word" if self._gaps[self.language_of(line)] else "char"
        )

    def sentences(self, whole: bool = False) -> list[Sentence]:
        """The ended ones: all of them if `whole`, and else those that some language has yet to
        finish."""
        reached = min((p.line for p, _ in self._progress.values()), default=self._open_line)
        sentences = []
        count = 0
        for line in range(0 if whole else reached, self._open_line):
            if line in self._ends:
                timed = self._timed_words(line)
                (bare, marked) = self._ends[line]
                words = tuple(w for w, _ in timed)
                times = tuple(t for _, t in timed)
                size = len(timed)
                sentence = Sentence(line, words, times, size, size, size, True, marked, bare)
                sentences.append(sentence._replace(first=count, language=self.language_of(line)))
                count += size
        return sentences

    def open_sentence(self) -> tuple[int, list[tuple[str, float]]]:
        """Its line, and its settled words with their times."""
        return self._open_line, self._timed_words(self._open_line)

    @property
    def _open_line(self) -> int:
        last = next(reversed(self.heard.sources), 0)
        return last + (last in self._ends)

    def summary(self) -> Record:
        words = len(self.heard.entries)
        return {"talk": self.number, "title": self.title, "began": self.began, "words": words}

    def file_name(self, language: str, kind: str) -> str:
        slug = "-".join(re.findall(r"\w+", self.title))[:80]
        return ".".join(["-".join(filter(None, [f"talk-{self.number}", slug])), language, kind])
