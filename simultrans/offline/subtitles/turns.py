"""A subtitle file's turns, and the passages that they form. No language model is asked.

A turn is what one voice says in one cue, or a title, a sound, a sign or a sung line.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import pysubs2

from simultrans.live.formats.subtitles import is_rolling, rolled_lines
from simultrans.live.text.lexicon import function_words
from simultrans.offline.subtitles.document import Document
from simultrans.offline.subtitles.markup import Markup
from simultrans.printing import printable

_NOTES = "♪♫♬"
# A dash before a digit is a minus, unless the cue has two speakers.
_DASH = re.compile(r"[-–—](?![-–—\d])\s*|>>+\s*")
_ANY_DASH = re.compile(r"[-–—](?![-–—])\s*|>>+\s*")
_LABEL = re.compile(r"[A-Z][A-Z .'\d]{1,20}:\s+(?=.*[a-z])")
_SUNG = re.compile(rf"([{_NOTES}]+\s*|#\s+|)(.*?)(\s*[{_NOTES}]+|\s+#|)")
_SOUND = re.compile(r"(\(\s*|\[\s*|（)([^()\[\]（）]*?)(\s*\)|\s*\]|）)")
_BROKEN_OFF = re.compile(r"(.*?)(\s*(?:--+|[–—]))")
_PLACED = re.compile(r"\\(?:an?\d+|pos\([^)]*\)|move\([^)]*\))")
_LONGEST_PAUSE = 3000  # In milliseconds. No sentence spans it.
_LONGEST_OVERLAP = 300


@dataclass(eq=False)
class Turn:
    event: pysubs2.SSAEvent
    raw: list[str]  # Its lines, with their markup.
    text: str  # Its words.
    opening: str = ""  # What stands before them and is not translated, such as a dash or a note.
    closing: str = ""
    stands_alone: bool = False
    # In rolling captions: the turn that this one shows again.
    repeats: "Turn | None" = None
    translation: list[str] = field(default_factory=list)

    @property
    def voice(self) -> tuple[object, ...]:
        event = self.event
        return event.style, event.name, event.layer, *_PLACED.findall(event.text)


def turns_of(document: Document) -> list[list[Turn]]:
    """Of each event that is shown, in the order of their times."""
    markup = document.markup
    events = sorted(document.file.get_text_events(), key=lambda event: event.start)
    shown = [list(filter(None, map(markup.plain, markup.lines(e.text)))) for e in events]
    times = [(event.start / 1000, event.end / 1000) for event in events]
    if not is_rolling([(*time, lines) for time, lines in zip(times, shown, strict=True)]):
        return [list(_turns(event, markup)) for event in events]
    cues: list[list[Turn]] = []
    for number, event in enumerate(events):
        turns = [_turn(event, [line], markup, False) for line in markup.lines(event.text)]
        if number:
            count = rolled_lines(
                (*times[number - 1], shown[number - 1]), (*times[number], shown[number])
            )
            earlier = [turn for turn in cues[-1] if markup.plain(turn.raw[0])]
            own = [turn for turn in turns if markup.plain(turn.raw[0])]
            for turn, before in zip(own[:count], earlier[len(earlier) - count :], strict=True):
                turn.repeats = before.repeats or before
        cues.append(turns)
    return cues


def _turns(event: pysubs2.SSAEvent, markup: Markup) -> Iterator[Turn]:
    lines = markup.lines(event.text)
    texts = list(map(markup.plain, lines))
    two_speakers = any(_DASH.match(text) for text in texts) or any(
        _ANY_DASH.match(text) and before.endswith(tuple(".!?")) for before, text in pairwise(texts)
    )
    first = 0
    for place in range(1, len(lines) + 1):
        if place < len(lines):
            so_far = " ".join(texts[first:place])
            text = texts[place]
            opens = (_ANY_DASH if two_speakers else _DASH).match(text) or _LABEL.match(text)
            is_apart = text[:1] in tuple(_NOTES) or _SOUND.fullmatch(text) or "<v" in lines[place]
            has_ended = so_far[-1:] in tuple(_NOTES) or _SOUND.fullmatch(so_far)
            if not (opens or is_apart or has_ended) and text and so_far:
                continue
        yield _turn(event, lines[first:place], markup, two_speakers)
        first = place


def _turn(event: pysubs2.SSAEvent, raw: list[str], markup: Markup, two_speakers: bool) -> Turn:
    turn = Turn(event, raw, " ".join(printable(markup.plain(" ".join(raw))).split()))
    for pattern in (_ANY_DASH if two_speakers else _DASH, _LABEL):
        if found := pattern.match(turn.text):
            turn.opening += found[0]
            turn.text = turn.text[found.end() :]
    for pattern in (_SUNG, _SOUND):
        if (found := pattern.fullmatch(turn.text)) and (found[1] or found[3]):
            turn.opening += found[1]
            turn.text = found[2]
            turn.closing = found[3] + turn.closing
            turn.stands_alone = True
    if found := _BROKEN_OFF.fullmatch(turn.text):
        turn.text = found[1]
        turn.closing = found[2] + turn.closing
    return turn


def passages(cues: Sequence[Sequence[Turn]], language: str) -> list[list[Turn]]:
    """Runs of turns through which a sentence goes on. Turns with no word are in none."""
    found: list[list[Turn]] = []
    open_ended: list[list[Turn]] = []  # Those that end with the last turn of its cue.
    for cue in cues:
        turns = [turn for turn in cue if not turn.repeats and any(map(str.isalnum, turn.text))]
        if not turns:
            continue
        event = turns[0].event
        open_ended = [p for p in open_ended if event.start - p[-1].event.end <= _LONGEST_PAUSE]
        earlier = [p for p in open_ended if _may_precede(p[-1], turns[0])]
        passage = earlier[-1] if earlier else None
        for turn in turns:
            if passage is None or not _runs_on(passage[-1], turn, language):
                passage = []
                found.append(passage)
            passage.append(turn)
        assert passage is not None
        open_ended = [*(p for p in open_ended if not any(p is e for e in earlier)), passage]
    return found


def _may_precede(turn: Turn, following: Turn) -> bool:
    before = turn.event
    after = following.event
    together = (before.start, before.end) == (
        after.start,
        after.end,
    ) and turn.text != following.text
    return turn.voice == following.voice and (
        together or before.end - after.start <= _LONGEST_OVERLAP
    )


def _runs_on(turn: Turn, following: Turn, language: str) -> bool:
    """Only where it clearly does."""
    if turn.stands_alone or following.stands_alone or turn.closing or following.opening:
        return False
    text = turn.text
    start = following.text.lstrip(".… \"'“„«")
    if text.endswith((",", "，", "、")):
        return True
    if start[:1].islower():
        return True
    last = text.split()[-1]
    if last[-1].isalpha() and (last.islower() or text.isupper()):
        is_pronoun = language == "en" and bool(re.match(r"I\b", start)) and not text.isupper()
        return is_pronoun or last.lower() in function_words(language, 20)
    return False
