"""What speech recognisers write, as timed inputs. To add one, give it a branch in `_records`."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from simultrans.data import units
from simultrans.data.units import Unit
from simultrans.errors import UserError
from simultrans.files import check_version
from simultrans.live.formats.stamps import stamp_seconds
from simultrans.live.inputs import Input, spread
from simultrans.policies.stability import Stability
from simultrans.upgrades.formats import FORMATS

MAX_DOCUMENT_CHARACTERS = 64 << 20
MAX_SECONDS = 1e10  # Leaves room for times counted from 1970.

_SOUNDS = (
    "music|applause|laughter|laugh(?:s|ing)|chuckles|silence|noise|inaudible|cough(?:s|ing)|"
    "cheering|clapping|sighs|musik|applaus|lachen|musique|applaudissements|rires"
)
# As in [BLANK_AUDIO] and (upbeat music).
_NON_SPEECH = re.compile(
    rf"(?<!\w)(?:\[(?:[A-Z_ ]{{4,}}|_[A-Z]+_\d*)\]"
    rf"|[\[(*] ?(?:\w+ )?(?i:{_SOUNDS})(?: playing)? ?[\])*])"
)
_NOTICES = ("Connected", "Metadata", "SpeechStarted", "UtteranceEnd")  # Deepgram's.
_TEXT_KEYS = ("text", "punctuated_word", "word", "partial", "transcript")
# Longer text that was not yet a whole value must grow twofold to be parsed again.
_ALWAYS_PARSED = 1 << 15
_STABILITY = TypeAdapter(Stability, config=ConfigDict(allow_inf_nan=False))
_FINAL_KEYS = ("final", "is_final", "isFinal")


def without_sounds(text: str) -> str:
    """Without a recogniser's notes on what was not speech."""
    return _NON_SPEECH.sub("", text)


def stored_guesses(inputs: Iterable[Input], recogniser: str) -> str:
    """What our own recogniser gave, as JSON Lines that can be replayed."""
    version = {"format": "simultrans-guesses", "format_version": FORMATS["guesses"]}
    records: list[dict[str, Any]] = [version | {"recogniser": recogniser}]
    for given in inputs:
        fields: dict[str, Any] = {"text": given.text, "end": given.time}
        if given.draft is not None:
            fields |= {"start": given.start, "draft": given.draft, "ends_sentence": given.end}
        if given.stability:
            fields["hearing"] = given.stability._asdict()
        records.append(fields | {"cost": round(given.cost, 4)})
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


class RecogniserJSON:
    """JSON values one after another, each on a line or indented over many."""

    def __init__(self, name: str, unit: Unit) -> None:
        self.name = name
        self.unit = unit
        self._held: list[str] = []
        self._size = 0  # Of what is held.
        self._left_over = 0  # Its size when it was last parsed.
        self._line = 1
        # Whisper starts each word with a space, so a text without one goes on the word before.
        self._spaced = False
        self._piece: Input | None = None

    def feed(self, text: str, now: float) -> Iterator[Input]:
        self._held.append(text)
        self._size += len(text)
        due = self._left_over <= _ALWAYS_PARSED or self._size >= 2 * self._left_over
        if due and "\n" in text:
            yield from self._values(last=False)
        if self._size > MAX_DOCUMENT_CHARACTERS:
            raise self._error(f"longer than the limit of {MAX_DOCUMENT_CHARACTERS:,} characters")

    def pause(self) -> Iterator[Input]:
        """No further piece is coming for the last word."""
        if piece := self._piece:
            self._piece = None
            yield piece

    def finish(self, now: float) -> Iterator[Input]:
        yield from self._values(last=True)
        yield from self.pause()

    def _values(self, last: bool) -> Iterator[Input]:
        held = "".join(self._held)
        text = held if last else held[: held.rfind("\n") + 1]
        done = 0
        while found := re.compile(r"\S").search(text, done):
            self._line += text.count("\n", done, found.start())
            done = found.start()
            try:
                value, end = json.JSONDecoder().raw_decode(text, done)
            except json.JSONDecodeError as error:
                if last or text[error.pos :].strip():
                    self._line += text.count("\n", done, min(error.pos, len(text.rstrip())))
                    raise self._error(f"not JSON ({error.msg})") from None
                break
            except (RecursionError, ValueError):
                raise self._error("not valid JSON text") from None
            inputs = [a for item in _listed(value) for a in self._records(item)]
            yield from (whole_word for given in inputs for whole_word in self._glued(given))
            self._line += text.count("\n", done, end)
            done = end
        self._held = [held[done:]]
        self._size = self._left_over = len(held) - done

    def _records(self, fields: Any, depth: int = 0) -> Iterator[Input]:
        if not isinstance(fields, dict) or depth > 2:
            raise self._error('no "text"')
        silent = any(fields.get(key, "") is None for key in _TEXT_KEYS)
        fields = {key: value for key, value in fields.items() if value is not None}
        final = next((fields[key] for key in _FINAL_KEYS if key in fields), None)
        if not isinstance(final, bool | None):
            raise self._error('"final" is neither true nor false')
        if "format_version" in fields:
            check_version(fields, Path(self.name), "guesses")
            return
        if fields.get("type") in _NOTICES:
            return
        if fields.get("type") == "TurnInfo":  # Deepgram's Flux gives all of the turn each time.
            final = fields.get("event") == "EndOfTurn"
            fields["end"] = fields.get("audio_window_end")
        if isinstance(results := fields.get("results"), dict) and "channels" in results:
            yield from self._recording(results["channels"], depth)
            return
        for key in ("segments", "transcription", "chunks", "words"):  # Whisper and its ports.
            parts = fields.get(key)
            if (
                isinstance(parts, list)
                and final is None
                and (parts or fields.keys().isdisjoint(_TEXT_KEYS))
            ):
                yield from (given for part in parts for given in self._records(part, depth + 1))
                return
        start, end = self._times(fields)
        inner = fields["channel"] if isinstance(fields.get("channel"), dict) else fields
        best = next(iter(_listed(inner.get("alternatives", []))), inner)
        texts = (best.get(key) for key in _TEXT_KEYS if isinstance(best, dict))
        text = self._text(next((t for t in texts if t is not None), "" if silent else None))
        if "partial" in fields:  # Vosk
            final = False
        if isinstance(timed := best.get("result", best.get("partial_result")), list) and timed:
            final = "partial" not in fields
            start = self._times(timed[0])[0]
            end = self._times(timed[-1])[1]
        if "draft" in fields:  # As `stored_guesses` writes it.
            cost = fields.get("cost", 0.0)
            over = fields.get("ends_sentence") is True
            if not (isinstance(cost, float) and 0 <= cost <= MAX_SECONDS):
                raise self._error('"cost" is not a number of seconds')
            draft = self._text(fields["draft"])
            stability = self._stability(fields.get("hearing"))
            yield Input(text, end, over, None, start, draft, stability=stability, cost=cost)
        elif final is None:
            yield Input(text, end, start=start)
        else:
            over = (
                final
                and fields.get("speech_final") is not False
                and not text.rstrip().endswith(",")
            )
            yield Input(text, end, bool(over), final, start)

    def _recording(self, channels: Any, depth: int) -> list[Input]:
        """Deepgram's result for a file: the words of all its channels, in the order of time."""
        found: list[Input] = []
        for channel in _listed(channels):
            best = _listed(channel.get("alternatives"))[:1] if isinstance(channel, dict) else [None]
            found += (given for each in best for given in self._records(each, depth + 1))
        return sorted(found, key=lambda given: given.start or 0)

    def _stability(self, fields: Any) -> Stability | None:
        try:
            return None if fields is None else _STABILITY.validate_python(fields)
        except ValidationError:
            raise self._error('"hearing" is not as our recogniser writes it') from None

    def _text(self, text: Any) -> str:
        if not isinstance(text, str):
            raise self._error('no "text"')
        if re.search("[\ud800-\udfff]", text):
            raise self._error("not valid JSON text")
        for word in units.split(text, self.unit):
            if len(word) > (most := units.most_characters(word)):
                raise self._error(f"a word of {len(word):,} characters, past {most:,}")
        return without_sounds(text)

    def _times(self, fields: Any) -> tuple[float | None, float | None]:
        if not isinstance(fields, dict):
            raise self._error("a word that is no object")
        named = {key: fields.get(key) for key in ("start", "end", "time", "duration")}
        scale = 1.0
        if isinstance(offsets := fields.get("offsets"), dict):  # whisper.cpp, in milliseconds
            named = {"start": offsets.get("from"), "end": offsets.get("to")}
            scale = 1e-3
        elif isinstance(pair := fields.get("timestamp"), list):  # transformers' pipeline
            named = dict(zip(("start", "end"), pair, strict=False))
        for key, value in named.items():
            if isinstance(value, str) and (number := stamp_seconds(value)) is not None:
                named[key] = value = number
            if value is not None and not (
                type(value) in (int, float) and 0 <= value <= MAX_SECONDS
            ):
                raise self._error(f'"{key}" is not a number of seconds')
        seconds = {key: value * scale for key, value in named.items() if value is not None}
        start = seconds.get("start")
        end = seconds.get("end", seconds.get("time"))
        if end is None and start is not None:
            end = start + seconds.get("duration", 0)
        return start, end

    def _glued(self, given: Input) -> Iterator[Input]:
        text = given.text
        piece = self._piece
        whole = given.final is not None or given.draft is not None
        if whole or self.unit == "char":
            yield from self.pause()
            yield from [given] if whole else spread(text, given.start, given.time, self.unit)
            return
        self._spaced |= text.startswith(" ")
        if piece and text[:1].strip():
            self._piece = None
            text = self._text(piece.text + text)
            given = given._replace(text=text, start=piece.start)
        elif piece and not text:
            return
        yield from self.pause()
        if self._spaced and len(text.split()) == 1:
            self._piece = given
        else:
            yield from spread(text, given.start, given.time, self.unit)

    def _error(self, reason: str) -> UserError:
        return UserError(
            f"{self.name}, line {self._line}: {reason}. Give the JSON of Whisper, whisper.cpp, "
            'Vosk or Deepgram, or one object a line, as in {"text": "good morning", "end": 0.9}.'
        )


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
