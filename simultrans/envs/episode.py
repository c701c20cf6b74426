"""One sentence being played, and its rewards.

Each reward is the change in one running score, so rewards sum to that score's final value:
sentence BLEU less the latency cost.
"""

from collections.abc import Sequence
from typing import Any

from simultrans.envs.task import Task
from simultrans.metrics.latency import idle_steps
from simultrans.metrics.quality import SentenceBLEU
from simultrans.nmt.interface import Answer, Request
from simultrans.policies.features import Observer
from simultrans.policies.machine import Action, Machine


class Episode:
    def __init__(
        self,
        task: Task,
        source: Sequence[str],
        reference: Sequence[str] | None,
        index: int,
        stretch: int,
    ) -> None:
        self.task, self.source_length = task, len(source)
        self.machine = Machine(source, task.pacing, index, stretch=stretch)
        self.reference = reference
        self._bleu = None if reference is None else SentenceBLEU(reference)
        # The words written, and after them what would follow if the whole source were read now.
        self._outlook: list[str] | None = None
        self._started = False
        self._scored: list[str] = []
        self._quality = self._paid = 0.0

    def act(self, action: Action) -> None:
        self._started = True
        self.machine.act(action)

    def requests(self, observer: Observer) -> dict[str, Request]:
        """What the translator must answer before this step can be observed and rewarded."""
        machine, wanted = self.machine, {}
        if self._started or not machine.ended:
            wanted["state"] = observer.request(machine)
        if not self._started:
            stale = self.reference is None or self.task.reward == "regret"
        else:
            # While the words written follow the outlook, it still holds and costs nothing.
            follows = (self._outlook or [])[: len(machine.words)] == machine.words
            stale = self.task.reward == "regret" and not follows and not machine.ended
        if stale:
            wanted["outlook"] = machine.hindsight()
        return wanted

    def receive(self, answers: dict[str, Answer]) -> float:
        """Take the answers, and return the reward for the last action (0 before the first)."""
        machine = self.machine
        if "outlook" in answers:
            self._outlook = machine.words + answers["outlook"].units
        if "state" in answers:
            machine.receive(answers["state"])
        if self.reference is None:
            self.reference = self._outlook or []
            self._bleu = SentenceBLEU(self.reference)
        if not self._started:
            if self.task.reward == "regret":
                self._paid = self._score()
            return 0.0
        score = self._score()
        reward, self._paid = score - self._paid, score
        return reward

    def _score(self) -> float:
        machine, words = self.machine, self.machine.words
        assert self._bleu is not None and self.reference is not None
        if self.task.reward == "regret" and not machine.done:
            words = self._outlook or []
        if words != self._scored:
            self._scored, self._quality = list(words), self._bleu(words)
        return self._quality - self._cost(max(len(words), 1) if words is self._outlook else 0)

    def _cost(self, expected_length: int) -> float:
        """The latency cost if the writer caught up at once, and kept an even pace from there.

        So a WAIT costs about β × lag / length when it happens, not in a lump at the end.
        """
        machine, length = self.machine, self.source_length
        assert self.reference is not None
        if self.task.latency == "waits" and not machine.done:
            return self.task.wait_penalty * idle_steps(machine.delays, machine.read)
        delays: list[float] = list(machine.delays)
        if not machine.done:
            total = max(expected_length or len(self.reference), len(delays) + 1)
            pace = (length - 1) / max(total - 1, 1)
            delays += [max(machine.read, round(1 + t * pace, 6)) for t in range(len(delays), total)]
        return self.task.latency_cost(delays, length, len(self.reference))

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
            "bleu": self._quality,
            "latency_cost": self._cost(0),
        }
