"""Stored talks, cut into passages that can be played apart from one another."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simultrans.data import units
from simultrans.envs.labels import Arrival, Snapshot
from simultrans.errors import UserError
from simultrans.live.inputs import Input
from simultrans.live.session import LiveTranslator
from simultrans.live.text.words import bare
from simultrans.nmt.interface import PlacedTranslator
from simultrans.nmt.model import ModelInfo
from simultrans.offline.replay import Replay
from simultrans.offline.talks import Segment, Talk, read_inputs
from simultrans.policies.base import Policy
from simultrans.policies.machine import Action
from simultrans.upgrades.digests import stable_digest

WORDS_PER_SECOND = 2.5  # So a second of latency costs what so many words of it do in text.
_SLACK = 0.3  # Seconds by which the end of a sentence may be heard early or late.


class Passage(NamedTuple):
    inputs: Sequence[Input]
    segments: Sequence[Segment]
    sentences: Sequence[Sequence[str]]  # What was really said in each segment.


def read_passages(talks: list[Talk], guesses: Path, info: ModelInfo) -> list[Passage]:
    """The talks' references are their true transcripts."""
    if not guesses.is_dir():
        raise UserError(
            f"{guesses.parent} has no guesses/. Copy that folder from an evaluation with --asr, or "
            "give train-policy --asr and the recordings in audio/."
        )
    passages = []
    for talk, inputs in zip(talks, read_inputs(talks, guesses, info)[0], strict=True):
        sentences = [units.split(text, info.source_unit) for text in talk.references]
        for heard, said in _cuts(inputs, talk.segments):
            passages.append(Passage(inputs[heard], talk.segments[said], sentences[said]))
    return [p for p in passages if any(p.sentences) and any(given.text for given in p.inputs)]


def _cuts(inputs: Sequence[Input], segments: Sequence[Segment]) -> Iterator[tuple[slice, slice]]:
    """Wherever the recogniser ended a sentence between two segments."""
    first = said = 0
    for last, given in enumerate(inputs, 1):
        time = given.time or 0.0
        over = sum(each.offset + each.duration <= time + _SLACK for each in segments)
        if given.end and said < over < len(segments) and time <= segments[over].offset + _SLACK:
            yield slice(first, last), slice(said, over)
            first = last
            said = over
    yield slice(first, None), slice(said, None)


def digest(passages: Sequence[Passage]) -> str:
    """Of what was heard and said, and not of how long recognising it took."""
    heard = [[given._replace(cost=0.0) for given in passage.inputs] for passage in passages]
    return stable_digest((heard, [passage[1:] for passage in passages]))


class _Listener(Policy):
    family = "env"
    listens = True


def listening_session(translator: PlacedTranslator) -> LiveTranslator:
    """A session whose decisions are left to the caller."""
    return LiveTranslator(translator, _Listener())


def sources(live: LiveTranslator, passage: Passage) -> list[Arrival]:
    """How each sentence reaches a policy that only waits, and what was really said in it."""
    replay = Replay(live, passage.inputs)
    arrived = []
    snapshots: list[Snapshot] = []
    while machine := replay.next_machine():
        if machine.ended:
            arrived.append((snapshots, machine.source, replay.now))
            snapshots = []
            machine.done = True
        else:
            snapshots.append(Snapshot(machine.source, replay.now, machine.guess))
            machine.act(Action.WAIT)
    said = list(chain(*passage.sentences))
    starts, ends = _times(passage)
    edges = _aligned([final for _, final, _ in arrived], said)
    found = []
    for (snapshots, final, end), first, last in zip(arrived, edges, edges[1:], strict=False):
        if last > first:
            began = starts[first]
            timed = [s._replace(clock=WORDS_PER_SECOND * (s.clock - began)) for s in snapshots]
            end, duration = (WORDS_PER_SECOND * (time - began) for time in (end, ends[last - 1]))
            found.append(Arrival(timed, final, end, duration, tuple(said[first:last])))
    return found


def _times(passage: Passage) -> tuple[np.ndarray, np.ndarray]:
    """When each true word began and ended, had it an even share of its segment."""
    edges = [
        np.linspace(segment.offset, segment.offset + segment.duration, len(words) + 1)
        for segment, words in zip(passage.segments, passage.sentences, strict=True)
    ]
    return np.concatenate([e[:-1] for e in edges]), np.concatenate([e[1:] for e in edges])


def _aligned(sentences: Sequence[Sequence[str]], said: Sequence[str]) -> list[int]:
    """The place among the true words at which each recognised sentence starts, and their end."""
    heard = [bare(word) for sentence in sentences for word in sentence]
    steps = SequenceMatcher(None, heard, list(map(bare, said)), autojunk=False).get_opcodes()
    places = np.array([(0, 0), *((a, b) for _, _, a, _, b in steps)]).T
    return [
        round(float(np.interp(at, *places))) for at in accumulate(map(len, sentences), initial=0)
    ]
