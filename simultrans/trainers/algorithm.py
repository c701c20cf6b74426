"""What our RLlib Algorithms share: array sampling, validation, and checkpoints that export."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.fs
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.policy.sample_batch import MultiAgentBatch, SampleBatch
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    EPISODE_RETURN_MEAN,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)
from torch import nn

from simultrans.data.sentences import Sentences
from simultrans.envs.task import Task
from simultrans.evaluation.scores import summarise
from simultrans.evaluation.traces import Material, trace_policy
from simultrans.models.policy import PolicyNetwork, PolicyShape
from simultrans.nmt.model import ModelInfo
from simultrans.nmt.server import RemoteTranslator
from simultrans.streaming.features import Observer
from simultrans.streaming.learned import LearnedPolicy
from simultrans.trainers.runner import Order, Rollout

_SAMPLED = (ENV_RUNNER_RESULTS, NUM_ENV_STEPS_SAMPLED_LIFETIME)


class PolicyOptions:
    """Our additions to an AlgorithmConfig. Like RLlib's own, each can be swept by Tune."""

    translator_info: ModelInfo | None = None
    validation_sentences: Sentences | None = None
    validate_every = 50_000
    optimizer_name = "adam"
    reward_scale = 1.0
    warm_start = 0


def register_optimizer(learner: Any, module_id: str, config: Any) -> None:
    parameters: list[nn.Parameter] = learner.get_parameters(learner.module[module_id])
    optimizer = (
        torch.optim.RMSprop(parameters, alpha=0.95, eps=1e-6, foreach=True)
        if config.optimizer_name == "rmsprop"
        else torch.optim.Adam(parameters, fused=True)
    )
    learner.register_optimizer(
        module_id=module_id, optimizer=optimizer, params=parameters, lr_or_lr_schedule=config.lr
    )


class PolicyAlgorithm:
    """Mixed in ahead of an RLlib Algorithm."""

    learner_name: str
    config: Any
    metrics: Any
    learner_group: Any
    env_runner_group: Any
    _storage: Any
    _material: Material | None = None

    @property
    def sampled(self) -> int:
        return int(self.metrics.peek(_SAMPLED, default=0))

    @property
    def task(self) -> Task:
        env_config = self.config.env_config
        return Task(**{key: env_config[key] for key in Task.model_fields if key in env_config})

    def _setup_logdir(self) -> None:
        if self._storage:
            super()._setup_logdir()  # type: ignore[misc]
        else:  # Outside Tune, RLlib would leave an empty folder in ~/ray_results each time.
            self._scratch = tempfile.TemporaryDirectory(prefix="simultrans-")
            self._logdir = self._scratch.name

    def step(self) -> dict[str, Any]:
        """One iteration. Every `validate_every` steps, the result gains `validation`."""
        before, every = self.sampled, self.config.validate_every
        result = super().step()  # type: ignore[misc]
        if self.config.validation_sentences and self.sampled // every > before // every:
            result["validation"] = self.validate()
        return result

    def validate(self) -> dict[str, float]:
        """Score the greedy policy on the validation sentences, just as `evaluate` would."""
        translator = RemoteTranslator(self.config.env_config["server"])
        if self._material is None:
            self._material = Material.prepare(translator, self.config.validation_sentences)
        traces = trace_policy(translator, self.policy(), self._material)
        scores = summarise(traces, lowercase=True, task=self.task)
        return {key: scores[key] or 0.0 for key in ("return", "BLEU", "LAAL", "DAL", "waits")}

    def _weights(self) -> dict[str, np.ndarray]:
        weights = self.learner_group.get_weights()[DEFAULT_MODULE_ID]
        return {name: value for name, value in weights.items() if name.startswith("network.")}

    def policy(self) -> LearnedPolicy:
        """A copy of the current policy that needs no Ray. `.save(folder)` exports it."""
        network = PolicyNetwork(PolicyShape(**self.config.model_config["shape"]))
        network.load_state_dict(
            {k.removeprefix("network."): torch.tensor(v) for k, v in self._weights().items()}
        )
        task = self.task
        observer = Observer(self.config.translator_info, task.features, task.phrases)
        training = {"settings": task.model_dump(), "steps": self.sampled}
        return LearnedPolicy(network, observer, task.pacing, self.learner_name, training)

    def collect(self, length: int | None, epsilon: float | None, repeats: int = 1) -> list[Rollout]:
        seed = (self.config.seed or 0, self.sampled)
        order = Order(self._weights(), seed, length, epsilon, repeats)
        order = replace(order, oracle=self.sampled < self.config.warm_start)
        rollouts: list[Rollout] = self.env_runner_group.foreach_env_runner(
            lambda runner: runner.collect(order), local_env_runner=not self.config.num_env_runners
        )
        steps = sum(int(rollout.valid.sum()) for rollout in rollouts)
        self.metrics.log_value(_SAMPLED, steps, reduce="lifetime_sum")
        if returns := [value for rollout in rollouts for value in rollout.returns]:
            key = (ENV_RUNNER_RESULTS, EPISODE_RETURN_MEAN)
            self.metrics.log_value(key, float(np.mean(returns)), window=1)
        return rollouts

    def learn(self, columns: dict[str, np.ndarray], minibatch: int | None, timestep: int) -> None:
        batch = SampleBatch(columns)
        results = self.learner_group.update(
            batch=MultiAgentBatch({DEFAULT_MODULE_ID: batch}, len(batch)),
            minibatch_size=minibatch,
            timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: timestep},
        )
        for result in results:
            result[DEFAULT_MODULE_ID].pop("td_error", None)  # One value per transition.
        self.metrics.aggregate(results, key=LEARNER_RESULTS)

    def save_to_path(self, path: str | Path | None = None, **kwargs: Any) -> str:
        """An RLlib checkpoint, which is pickles, and in its `policy/` an export, which is not."""
        filesystem = kwargs.pop("filesystem", None)
        filesystem, location = _locate(path or tempfile.mkdtemp(), filesystem)
        saved: str = super().save_to_path(location, filesystem=filesystem, **kwargs)  # type: ignore[misc]
        with tempfile.TemporaryDirectory() as scratch:
            self.policy().save(Path(scratch, "policy"))
            filesystem.create_dir(f"{saved}/policy")
            for file in Path(scratch, "policy").iterdir():
                with filesystem.open_output_stream(f"{saved}/policy/{file.name}") as stream:
                    stream.write(file.read_bytes())
        return saved

    def restore_from_path(self, path: str | Path, **kwargs: Any) -> None:
        filesystem, location = _locate(path, kwargs.pop("filesystem", None))
        super().restore_from_path(location, filesystem=filesystem, **kwargs)  # type: ignore[misc]
        # RLlib's own sync is asynchronous, and runners drop it if their weights seem newer.
        weights = self._weights()
        self.env_runner_group.foreach_env_runner(lambda runner: runner.module.set_state(weights))


def _locate(path: str | Path, filesystem: Any) -> tuple[Any, str]:
    """RLlib takes every path for a URI, and so refuses relative ones."""
    if filesystem is not None:
        return filesystem, str(path)
    if "://" in str(path):
        return pyarrow.fs.FileSystem.from_uri(str(path))
    return pyarrow.fs.LocalFileSystem(), Path(path).resolve().as_posix()
