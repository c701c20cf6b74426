"""`SimulTransTalk-v0`: a recogniser's stored guesses, played through the live session."""

import os
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium.error import InvalidAction, ResetNeeded

from simultrans.config import build
from simultrans.envs.passages import WORDS_PER_SECOND, Passage, listening_session, read_passages
from simultrans.envs.sentence import open_translator
from simultrans.envs.task import Task
from simultrans.errors import UserError
from simultrans.live.session import LiveTranslator
from simultrans.live.text.restore import Written
from simultrans.metrics.longform import resegment, word_lags
from simultrans.metrics.quality import SentenceBLEU
from simultrans.nmt.interface import SERVER_TIMEOUT, PlacedTranslator, Translator
from simultrans.offline.lines import joined, translate_lines
from simultrans.offline.replay import Commit, Replay, replay_together
from simultrans.offline.talks import read_talks
from simultrans.policies.base import Policy
from simultrans.policies.features.observer import BOUND, DEFAULT_LAG, Observer
from simultrans.policies.machine import Action, Machine
from simultrans.policies.rules import Batch

# A word that lacks support costs a sentence about so many words' worth of BLEU.
_BLEU_PER_SUPPORT = 2.5


def _references(translator: Translator, passages: Sequence[Passage]) -> list[list[list[str]]]:
    """For each passage, the translations of its true sentences."""
    said = [sentence for passage in passages for sentence in passage.sentences]
    lines = translate_lines(translator, Batch(), said)
    return [[joined(next(lines))[0] for _ in passage.sentences] for passage in passages]


def _outcome(
    passage: Passage, references: list[list[str]], commits: Sequence[Commit], price: float
) -> dict[str, Any]:
    """`price` is that of a word of latency, in support."""
    words, reads = joined([Written(c.word, i, c.word.joins) for i, c in enumerate(commits)])
    owners = np.array(resegment(words, references))
    lags = []
    times = np.array([commits[i].heard for i in reads])
    for index, (segment, reference) in enumerate(zip(passage.segments, references, strict=True)):
        own = (times[owners == index] - segment.offset).tolist()
        lags.append(
            fmean(word_lags(own, segment.duration, len(reference), np.inf) or [segment.duration])
        )
    bleu = SentenceBLEU([word for reference in references for word in reference])(words)
    cost = _BLEU_PER_SUPPORT * price * WORDS_PER_SECOND * fmean(lags)
    return {"words": words, "bleu": bleu, "LongYAAL": fmean(lags), "score": bleu - cost}


def validate_on(
    translator: PlacedTranslator, policy: Policy, passages: Sequence[Passage], price: float
) -> dict[str, float]:
    """The means of what the env would give this policy."""
    (played,) = replay_together([LiveTranslator(translator, policy)], [p.inputs for p in passages])
    each = zip(passages, _references(translator, passages), played, strict=True)
    outcomes = [_outcome(*episode, price) for episode in each]
    bleu, lag, score = (fmean(o[key] for o in outcomes) for key in ("bleu", "LongYAAL", "score"))
    return {"BLEU": 100 * bleu, "LongYAAL": lag, "return": score}


class TalkEnv(gymnasium.Env):
    """An episode is a passage, and its one reward comes at the end: agreement with the true
    transcript's translation, less the price of its LongYAAL."""

    def __init__(
        self,
        talks: str | os.PathLike[str],
        model: str | os.PathLike[str] | PlacedTranslator | None = None,
        pair: str | None = None,
        server: str | None = None,
        prompt: str | None = None,
        precision: str = "float32",
        wait_penalty: float = 0.015,
        lags: tuple[float, float] = (1.2, 7.0),
    ) -> None:
        self._task = build(Task, {"wait_penalty": wait_penalty, "lags": lags})
        opened = open_translator(
            model, pair, server, SERVER_TIMEOUT, prompt=prompt, precision=precision
        )
        self._translator = cast(PlacedTranslator, opened)
        transcript = Path(talks, f"talks.{opened.info.languages[0]}")
        said = read_talks(Path(talks, "talks.yaml"), transcript)
        self.passages = read_passages(said, Path(talks, "guesses"), opened.info)
        if not self.passages:
            raise UserError(f"No words were recognised in the talks of {talks}.")
        self._live = listening_session(self._translator)
        self._observer = Observer(opened.info, "live")
        self.observation_space = gymnasium.spaces.Box(-BOUND, BOUND, (self._observer.size,))
        self.action_space: gymnasium.Space = gymnasium.spaces.Discrete(self._observer.actions)
        self._replay: Replay | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may give the passage as "index", and the "lag" wanted."""
        super().reset(seed=seed)
        options = options or {}
        rng = self.np_random
        index = options.get("index", rng.integers(len(self.passages)))
        if not 0 <= index < len(self.passages):
            raise UserError(f"There is no passage {index}: the talks have {len(self.passages)}.")
        self._passage = self.passages[index]
        self._wanted = options.get("lag") or rng.uniform(min(self._task.lags), max(self._task.lags))
        self._replay = Replay(self._live, self._passage.inputs)
        return self._advance(self._replay), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if (replay := self._replay) is None:
            raise ResetNeeded("Call reset() to start a passage.")
        if not self.action_space.contains(action):
            raise InvalidAction(f"{action} is not in {self.action_space}.")
        if self._machine:
            self._machine.act(self._observer.choices[action])
        observation = self._advance(replay)
        if self._machine:
            return observation, 0.0, False, False, {}
        self._replay = None
        (references,) = _references(self._translator, [self._passage])
        price = self._task.wait_penalty * (DEFAULT_LAG / self._wanted) ** 2
        outcome = _outcome(self._passage, references, replay.commits, price)
        return observation, outcome["score"], True, False, outcome

    def _advance(self, replay: Replay) -> np.ndarray:
        """To the next decision, if there is one."""
        self._machine: Machine | None = None
        while machine := replay.next_machine():
            if machine.deciding and machine.full:
                machine.act(Action.WAIT)
                continue
            machine.receive(*self._translator.answer([self._observer.request(machine)]))
            if machine.deciding:
                self._machine = machine
                return self._observer.observe([machine], [self._wanted])[0]
        return np.zeros(self._observer.size, np.float32)
