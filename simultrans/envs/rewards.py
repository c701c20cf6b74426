"""One sentence being played, and its rewards.

Each reward is the change in one running score, so rewards sum to that score's final value:
quality less the latency cost.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from simultrans.envs.task import Task, judges_words
from simultrans.errors import UserError
from simultrans.metrics.latency import idle_steps
from simultrans.metrics.quality import SentenceBLEU
from simultrans.nmt.interface import Answer, Request
from simultrans.plugins import (
    Code,
    Commit,
    Progress,
    Reward,
    State,
    WordReward,
    blaming,
    find_plugin,
    load_plugin,
    loss_of,
)
from simultrans.policies.features.observer import DEFAULT_LAG, Observer
from simultrans.policies.machine import Action, Machine

_SPLICE_REACH = 3  # How far from its expected place a word is sought in the earlier outlook.


class Episode:
    """Its quality is the BLEU of the words written."""

    def __init__(
        self,
        task: Task,
        observer: Observer,
        machine: Machine,
        source: Sequence[str],
        reference: Sequence[str] | None,
        wanted_lag: float = DEFAULT_LAG,
    ) -> None:
        self.task = task
        self.observer = observer
        self.machine = machine
        self.wanted_lag = wanted_lag
        self.source = source
        self.source_length = len(source)
        self.reference = reference
        self._bleu = None if reference is None else SentenceBLEU(reference)
        # The words written, and after them what would follow if the whole source were read now.
        self._outlook: list[str] | None = None
        self._started = False
        self._scored: list[str] = []
        self._scored_bleu = self._paid = 0.0

    def act(self, action: Action) -> None:
        self._started = True
        self.machine.act(action)

    def foresight(self) -> Request | None:
        """Asks for the whole-sentence translation, if that is needed and not yet known."""
        needed = self.reference is None and self._outlook is None
        return self.machine.hindsight() if needed else None

    def foresee(self, answer: Answer) -> None:
        self._outlook = answer.units
        if self.reference is None:
            self.reference = self._outlook
            self._bleu = SentenceBLEU(self._outlook)

    def requests(self) -> dict[str, Request]:
        """What the translator must answer before this step can be observed and rewarded."""
        wanted = {}
        if self._started or not self.machine.ended:
            wanted["state"] = self.observer.request(self.machine)
        if foresight := self.foresight():
            wanted["foresight"] = foresight
        return wanted

    def receive(self, answers: dict[str, Answer]) -> float:
        """Take the answers, and return the reward for the last action (0 before the first)."""
        if "foresight" in answers:
            self.foresee(answers["foresight"])
        if "state" in answers:
            self.machine.receive(answers["state"])
        if not self._started:
            self._paid = self._opening_score()
            return 0.0
        score = self._score()
        reward = score - self._paid
        self._paid = score
        return reward

    def _opening_score(self) -> float:
        return 0.0

    def _score(self) -> float:
        return self._bleu_of(self.machine.words) - self._cost()

    def _bleu_of(self, words: list[str]) -> float:
        assert self._bleu is not None
        if words != self._scored:
            self._scored = list(words)
            self._scored_bleu = self._bleu(words)
        return self._scored_bleu

    def _cost(self, expected_length: int = 0) -> float:
        """The latency cost if the writer caught up at once, and kept an even pace from there.

        So a WAIT costs about β × lag / length when it happens, not in a lump at the end.
        """
        machine = self.machine
        length = self.source_length
        assert self.reference is not None
        if self.task.latency == "waits" and not machine.done:
            return self.task.wait_penalty * idle_steps(machine.delays, machine.read)
        delays: list[float] = list(machine.delays)
        if not machine.done:
            total = max(expected_length or len(self.reference), len(delays) + 1)
            steps = max(total - 1, 1)
            read = machine.read
            even = [1 + t * (length - 1) / steps for t in range(len(delays), total)]
            delays += [delay if delay > read else read for delay in even]
        return self.task.latency_cost(delays, length, len(self.reference), self.wanted_lag)

    @property
    def oracle_action(self) -> Action:
        """COMMIT if the whole source would give the same word. Needs the regret reward."""
        agrees = self.machine.answer and self.machine.confirms(self._outlook or [])
        return Action.COMMIT if agrees else Action.WAIT

    def summary(self) -> dict[str, Any]:
        """A finished episode's outcome."""
        return {
            "words": list(self.machine.words),
            "delays": list(self.machine.delays),
            "bleu": self._bleu_of(self.machine.words),
            "latency_cost": self._cost(),
            "score": self._paid,
        }


class RegretEpisode(Episode):
    """Its quality is the BLEU of the words written and of what the whole source would add."""

    def foresight(self) -> Request | None:
        return self.machine.hindsight() if self._outlook is None else None

    def requests(self) -> dict[str, Request]:
        machine = self.machine
        wanted = super().requests()
        # While the words written follow the outlook, it still holds and costs nothing.
        follows = (self._outlook or [])[: len(machine.words)] == machine.words
        if not follows and not machine.ended:
            wanted["outlook"] = machine.hindsight(self.task.horizon)
        return wanted

    def receive(self, answers: dict[str, Answer]) -> float:
        if answer := answers.get("outlook"):
            outlook = self.machine.words + answer.units
            if len(answer.words) == self.task.horizon:
                outlook += _rest_after(outlook, self._outlook or [])
            self._outlook = outlook
        return super().receive(answers)

    def _score(self) -> float:
        if self.machine.done:
            return super()._score()
        outlook = self._outlook or []
        return self._bleu_of(outlook) - self._cost(max(len(outlook), 1))

    _opening_score = _score


class SupportEpisode(Episode):
    """Its quality is 1, less the share of a word that each COMMIT lacked in support."""

    _verdict: Request | None = None
    _unsupported = 0.0

    def act(self, action: Action) -> None:
        if action == Action.COMMIT and not self.machine.ended:
            self._verdict = self.machine.verdict()
        super().act(action)

    def requests(self) -> dict[str, Request]:
        wanted = {"verdict": self._verdict} if self._verdict else {}
        self._verdict = None
        return super().requests() | wanted

    def receive(self, answers: dict[str, Answer]) -> float:
        if "verdict" in answers:
            self._unsupported += self._loss(answers["verdict"].support)
        return super().receive(answers)

    def _loss(self, support: float) -> float:
        return 1 - support

    def _score(self) -> float:
        return 1 - self._unsupported / max(len(self.reference or ()), 1) - self._cost()

    _opening_score = _score


class WordEpisode(SupportEpisode):
    """What each COMMIT loses is for the user's own code to say."""

    _state: State

    @cached_property
    def _reward(self) -> WordReward:
        return load_plugin(self.task.reward, "loss", code=self.observer.code)

    def act(self, action: Action) -> None:
        if action == Action.COMMIT and not self.machine.ended:
            self._state = self.observer.state(self.machine)
        super().act(action)

    def _loss(self, support: float) -> float:
        commit = Commit(self._state, support, tuple(self.source))
        return loss_of(self.task.reward, self._reward, commit)


class PluggedEpisode(Episode):
    """Its score is the user's own."""

    @cached_property
    def _reward(self) -> Reward:
        return load_plugin(self.task.reward, "score", code=self.observer.code)

    def _score(self) -> float:
        machine = self.machine
        reward = self._reward
        texts = tuple(self.source), tuple(self.reference or ()), tuple(machine.words)
        with blaming(self.task.reward):
            score = float(
                reward.score(Progress(*texts, tuple(machine.delays), machine.read, machine.done))
            )
        if not math.isfinite(score):
            raise UserError(f"'{self.task.reward}' gave the score {score}. It must be finite.")
        return score


class MetricEpisode(Episode):
    """Its quality is a plug-in's score of the whole translation, which the env asks for."""

    def _score(self) -> float:
        return -self._cost()

    def grade(self, quality: float) -> None:
        self._paid += quality


def _rest_after(start: list[str], earlier: list[str]) -> list[str]:
    """What an `earlier` translation had after the point that `start` has reached."""

    def fit(end: int) -> tuple[bool, bool, int]:
        pair = earlier[end - 2 : end] == start[-2:]
        word = earlier[end - 1 : end] == start[-1:]
        return pair, word, -abs(end - len(start))

    ends = range(max(len(start) - _SPLICE_REACH, 1), len(start) + _SPLICE_REACH + 1)
    return earlier[max(ends, key=fit) :]


def episode_class(reward: str, code: Code) -> type[Episode]:
    built_in = {"bleu": Episode, "regret": RegretEpisode, "support": SupportEpisode}
    if reward in built_in:
        return built_in[reward]
    if judges_words(reward, code):
        return WordEpisode
    return MetricEpisode if hasattr(find_plugin(reward, code), "scores") else PluggedEpisode
