"""What the policy learners share: array sampling, validation and export."""

import copy
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from torch import nn

from simultrans.data.sentences import Sentences
from simultrans.envs.passages import Passage
from simultrans.envs.sentence import SimulTransVectorEnv
from simultrans.envs.table import Table
from simultrans.envs.talk import validate_on
from simultrans.envs.task import Task
from simultrans.errors import UserError
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.traces import EvaluationSet, trace_policy
from simultrans.nmt.interface import PlacedTranslator
from simultrans.nmt.loading import load_translator
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.remote.client import RemoteTranslator, WholePool
from simultrans.policies.features.observer import DEFAULT_LAG, Observer
from simultrans.policies.learned import RULE, START, LearnedPolicy
from simultrans.trainers.algorithm import BaseAlgorithm
from simultrans.trainers.policy.module import network_of
from simultrans.trainers.policy.restoring import translator_keys
from simultrans.trainers.policy.runner import Rollout, SampleRequest, final_scores
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.upgrades.pickles import policy_config


class PolicyOptions:
    """Our additions to an AlgorithmConfig. The env's settings are in `env_config`, for Tune."""

    settings = PolicySettings()
    translator_info: ModelInfo | None = None
    translator_origin = ("", "auto")  # Where its model was, and its precision.
    table_path: str | None = None
    validation_sentences: Sentences | None = None
    validation_passages: Sequence[Passage] = ()

    def update_from_dict(self, config_dict: dict[str, Any]) -> Any:
        """RLlib restores a checkpoint's config through this."""
        upgraded = policy_config(config_dict, self.settings)
        return super().update_from_dict(upgraded)  # type: ignore[misc]


def register_optimizer(learner: Any, module_id: str, config: Any) -> None:
    parameters: list[nn.Parameter] = learner.get_parameters(learner.module[module_id])
    optimizer = (
        torch.optim.RMSprop(parameters, alpha=0.95, eps=1e-6, foreach=True)
        if config.settings.optimizer == "rmsprop"
        else torch.optim.Adam(parameters, fused=True)
    )
    learner.register_optimizer(
        module_id=module_id, optimizer=optimizer, params=parameters, lr_or_lr_schedule=config.lr
    )


class PolicyAlgorithm(BaseAlgorithm):
    exported = "policy"
    criterion = "return"
    learner_name: str
    _evaluation_set: EvaluationSet | None = None

    @property
    def task(self) -> Task:
        env_config = self.config.env_config
        return Task(**{key: env_config[key] for key in Task.model_fields if key in env_config})

    @property
    def validates(self) -> bool:
        return bool(self.config.validation_sentences)

    def setup(self, config: Any) -> None:
        # A restored checkpoint names a server that may be long gone.
        if "grids" not in self.config.env_config:
            self.config.env_config.update(self._translator_keys)
        super().setup(config)

    @cached_property
    def _translator_keys(self) -> dict[str, Any]:
        config = self.config
        return translator_keys(config.env_config, config.translator_info, *config.translator_origin)

    @cached_property
    def _translator(self) -> PlacedTranslator:
        keys = dict(self._translator_keys)
        if server := keys.pop("server"):
            return WholePool(server, self.config.env_config["server_timeout"])
        return load_translator(**keys)

    @cached_property
    def table(self) -> Any:
        """The grids that it plays. A trainer sets this to their reference in Ray's object store."""
        if not (path := self.config.table_path):
            return None
        if not Path(path).is_file():
            raise UserError(
                f"The grids are no longer at {path}, and a checkpoint holds none. To train on, run "
                "the same command again, or build algorithm_config(…) and call restore_from_path."
            )
        table = Table.load(Path(path))
        return ray.put(table) if self.config.num_env_runners else table

    def _idle(self) -> None:
        if server := self._translator_keys["server"]:
            RemoteTranslator(server)  # Raises if it is the server that is gone.
        super()._idle()

    def validate(self) -> dict[str, float]:
        """Score the greedy policy on the validation sentences, just as `evaluate` would."""
        translator = self._translator
        if self._evaluation_set is None:
            self._evaluation_set = EvaluationSet.prepare(
                translator.info, self.config.validation_sentences, lambda: translator
            )
        traces = trace_policy(translator, self.policy(), self._evaluation_set)
        scores = summarise(traces, lowercase=True, task=self.task)
        if self.task.reward not in ("bleu", "regret"):  # Those two sum to the usual return.
            scores["return"] = self._mean_score(translator)
        found = {key: scores[key] or 0.0 for key in ("return", "BLEU", "LAAL", "DAL", "waits")}
        if passages := self.config.validation_passages:
            spoken = validate_on(translator, self.policy(), passages, self.task.wait_penalty)
            found |= {f"spoken {key}": value for key, value in spoken.items()}
            found["return"] = (found["return"] + spoken["return"]) / 2
        return found

    def _mean_score(self, translator: PlacedTranslator) -> float:
        """Of the validation sentences in the env. The server still holds most of their steps."""
        text = self.config.validation_sentences
        network = self.policy().network
        indices = text.complete()
        settings = self.task.model_dump() | {"code": self.config.env_config.get("code")}
        env = SimulTransVectorEnv(
            len(indices), None, False, model=translator, sources=text, **settings
        )
        observations, _ = env.reset(options={"index": indices, "lag": DEFAULT_LAG})
        scores: list[float] = []
        while len(scores) < len(indices):
            actions = network(torch.from_numpy(observations))[0].argmax(dim=1).numpy()
            observations, *_, infos = env.step(actions)
            scores += final_scores(infos)
        return float(np.mean(scores))

    def describe(self, scores: dict[str, float]) -> str:
        quality = "BLEU" if self.config.validation_sentences.references else "agreement"
        text = "{BLEU:.1f} at LAAL {LAAL:.2f}, DAL {DAL:.2f}; "
        if "spoken BLEU" in scores:
            text += "from speech, agreement {spoken BLEU:.1f} at {spoken LongYAAL:.2f} s; "
        return f"{quality} {text.format(**scores)}{self.task.reward} return {scores['return']:.3f}"

    def _weights(self) -> dict[str, np.ndarray]:
        weights = self.learner_group.get_weights()[DEFAULT_MODULE_ID]
        return {key: value for key, value in weights.items() if not key.startswith("target_net")}

    def policy(self) -> LearnedPolicy:
        """A copy of the current policy that needs no Ray. `.save(folder)` exports it."""
        module = copy.deepcopy(self.env_runner.module).cpu()
        module.set_state(self._weights())
        network = network_of(module, self.config)
        task = self.task
        code = self.config.env_config.get("code") or {}
        observer = Observer(self.config.translator_info, task.features, task.phrases, code)
        training = {"settings": task.model_dump(), "steps": self.sampled}
        untaught = RULE if network.shape.rule_weight else START
        learner = self.learner_name if self.sampled else untaught
        return LearnedPolicy(network, observer, task.pacing, learner, training)

    def export(self, folder: Path) -> None:
        policy = self.policy()
        if not all(weights.isfinite().all() for weights in policy.network.parameters()):
            raise self.diverged()
        policy.save(folder)

    def sync_runners(self) -> None:
        weights = self._weights()
        self.env_runner_group.foreach_env_runner(lambda runner: runner.module.set_state(weights))

    def collect(self, length: int | None, epsilon: float | None, repeats: int = 1) -> list[Rollout]:
        seed = (self.config.seed or 0, self.sampled)
        oracle = self.sampled < self.config.settings.warm_start
        request = SampleRequest(self._weights(), seed, length, epsilon, repeats, oracle, self.table)
        rollouts: list[Rollout] = self.on_runners(lambda runner: runner.collect(request))
        steps = sum(int(rollout.valid.sum()) for rollout in rollouts)
        self.count(steps, [value for rollout in rollouts for value in rollout.returns])
        return rollouts
