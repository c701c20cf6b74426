"""Whole talks: their segments, and what reached the session and when."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from simultrans.config import load_yaml
from simultrans.data.sentences import Sentences
from simultrans.data.text import raw_lines, read_lines, read_pieces
from simultrans.errors import UserError
from simultrans.files import write_text
from simultrans.live.formats.parsers import PARSERS, input_format
from simultrans.live.formats.recognisers import stored_guesses
from simultrans.live.inputs import Input, spread
from simultrans.live.text.context import read_context
from simultrans.nmt.model import ModelInfo
from simultrans.progress import progress_bar

_LONGEST_SECONDS = 1e6
MAX_TALK_UNITS = 40_000  # Aligning takes a byte for each pair of a word and a reference word.


class Segment(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    wav: str
    offset: float = Field(ge=0, le=_LONGEST_SECONDS)
    duration: float = Field(gt=0, le=_LONGEST_SECONDS)


@dataclass(frozen=True)
class Talk:
    name: str
    lines: list[int]  # Of its segments, in the segments' file.
    segments: list[Segment]
    references: list[str]
    lengths: list[int]  # In words, as OmniSTEval counts them: a no-break space parts none.

    @property
    def end(self) -> float:
        return max(segment.offset + segment.duration for segment in self.segments)


class Speech(NamedTuple):
    """How recordings are recognised."""

    asr: str
    full_window: bool = False


def read_talks(segments: Path, reference: Path | None, encoding: str = "utf-8") -> list[Talk]:
    entries = load_yaml(segments)
    if not isinstance(entries, list) or not entries:
        raise UserError(f"{segments} must list segments: - {{wav: a.wav, offset: 0, duration: 2}}")
    references = [""] * len(entries)
    lengths = [0] * len(entries)
    if reference:
        references = _one_each(list(read_lines(reference, encoding)), len(entries), reference)
        lengths = [len(re.findall(r"[^ \r\n]+", line)) for line in raw_lines(reference, encoding)]
    talks: dict[str, Talk] = {}
    for line, (entry, text) in enumerate(zip(entries, references, strict=True)):
        try:
            segment = Segment.model_validate(entry)
        except ValidationError:
            raise UserError(
                f"{segments}, segment {line + 1}: give it a wav, and an offset and a duration in "
                "seconds."
            ) from None
        talk = talks.setdefault(segment.wav, Talk(segment.wav, [], [], [], []))
        if talk.segments and segment.offset < talk.segments[-1].offset:
            raise UserError(
                f"{segments}, segment {line + 1}: it starts before the last. Sort them."
            )
        talk.lines.append(line)
        talk.segments.append(segment)
        talk.references.append(text)
        talk.lengths.append(lengths[line])
    return list(talks.values())


def recorded_talks(source: Path) -> list[Talk]:
    """A recording, or each of a folder's, as one segment with no reference."""
    from simultrans.speech.audio import RATE, read_audio

    files = sorted(source.glob("[!.]*")) if source.is_dir() else [source]
    if not files:
        raise UserError(f"{source} holds no recordings. Give one, or a folder of them.")
    talks = []
    for line, file in enumerate(files):
        seconds = max(sum(map(len, read_audio(file))), 1) / RATE
        segment = Segment(wav=file.name, offset=0, duration=seconds)
        talks.append(Talk(file.name, [line], [segment], [""], [0]))
    return talks


def _one_each(lines: list[str], count: int, path: Path) -> list[str]:
    if len(lines) < count or any(lines[count:]):
        raise UserError(
            f"{path} has {len(lines):,} lines, and there are {count:,} segments. Give one line for "
            "each segment."
        )
    return lines[:count]


def read_inputs(
    talks: list[Talk], source: Path, info: ModelInfo, encoding: str = "utf-8"
) -> tuple[list[list[Input]], str]:
    """Each talk's input, and how it was timed. `source` has a line for each segment, or is a folder
    with a file for each talk, or is the one talk's file."""
    if not source.is_dir() and _format(source, encoding) == "text":
        lines = list(read_lines(source, encoding))
        texts = _one_each(lines, sum(len(talk.lines) for talk in talks), source)
        Sentences.of(texts, None, str(source)).split_sources(info.source_unit)
        spoken = [list(_spread(talk, texts, info)) for talk in talks]
        return spoken, "each segment's words are spread evenly over its time"
    files = [_file_of(talk, source, len(talks)) for talk in talks]
    return [_timed(file, info, encoding) for file in files], "the input's own time stamps"


def context_of(talk: Talk, context: Path | None, encoding: str) -> str:
    """`context` is a file, or a folder with one for each talk."""
    return read_context(_file_of(talk, context, 1) if context else None, encoding)


def recordings(talks: list[Talk], source: Path) -> list[Path]:
    return [_file_of(talk, source, len(talks)) for talk in talks]


def recognise(
    talks: list[Talk], heard: list[tuple[Path, str]], speech: Speech, info: ModelInfo, folder: Path
) -> list[list[Input]]:
    """The recogniser's guesses at each talk, of which `heard` has the recording and the prompt.
    They are stored in `folder`, and made only once."""
    from simultrans.speech.audio import read_audio
    from simultrans.speech.recogniser import load_recogniser
    from simultrans.speech.transcriber import Transcriber

    recogniser = cache(lambda: load_recogniser(speech.asr, None, speech.full_window))
    language = info.languages[0]

    def guesses(transcriber: Transcriber, file: Path) -> Iterator[Input]:
        for audio in read_audio(file, language):
            yield from transcriber.feed(audio)
        yield from transcriber.finish()

    paths = [folder / f"{Path(talk.name).stem}.jsonl" for talk in talks]
    if len(set(paths)) < len(paths):
        raise UserError("Two talks have the same name but for its ending or folder. Rename one.")
    with progress_bar("Recognising talks", len(talks)) as show:
        for number, (path, (file, prompt)) in enumerate(zip(paths, heard, strict=True)):
            show(number, file.name)
            if not path.exists():
                found = costed(guesses(recogniser().transcriber([language], prompt), file))
                write_text(path, stored_guesses(found, Path(speech.asr).name))
    return [_timed(path, info) for path in paths]


def costed(inputs: Iterable[Input]) -> Iterator[Input]:
    started = time.perf_counter()
    for given in inputs:
        yield given._replace(cost=time.perf_counter() - started)
        started = time.perf_counter()


def _spread(talk: Talk, texts: list[str], info: ModelInfo) -> Iterator[Input]:
    for line, segment in zip(talk.lines, talk.segments, strict=True):
        end = segment.offset + segment.duration
        yield from spread(texts[line], segment.offset, end, info.source_unit)


def _file_of(talk: Talk, source: Path, talks: int) -> Path:
    if not source.is_dir():
        if talks > 1:
            raise UserError(
                f"There are {talks} talks. Give --source a folder with a file for each."
            )
        return source
    name = Path(talk.name)
    found = [file for file in sorted(source.iterdir()) if file.stem == name.stem]
    if len(found) != 1 and source / name.name not in found:
        raise UserError(f"{source} must hold one file named {name.stem}, and has {len(found)}.")
    return found[0] if len(found) == 1 else source / name.name


def _format(file: Path, encoding: str) -> str:
    return input_format(file.name, next(filter(str.strip, read_pieces(file, encoding)), ""))


def _timed(file: Path, info: ModelInfo, encoding: str = "utf-8") -> list[Input]:
    kind = _format(file, encoding)
    if kind == "jsonl":
        encoding = "utf-8"  # As JSON always is, whatever the references are in.
    parser = PARSERS[kind](str(file), info.source_unit)
    inputs = [given for text in read_pieces(file, encoding) for given in parser.feed(text, 0)]
    inputs += parser.finish(0)
    if not any(given.time for given in inputs):
        raise UserError(f"{file} has no time stamps. Give a recogniser's JSON, SRT or WebVTT.")
    return inputs
