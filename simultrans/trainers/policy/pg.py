"""REINFORCE as an RLlib Algorithm (the thesis's Algorithm 3).

Each iteration plays one whole episode in every env, then follows the gradient of
log π(action) × (return − baseline). The baseline is either a learned state value, or the mean
return from the same step of the sentence's other episodes. An iteration's minibatches all push the
same way, which can throw the policy into always guessing or waiting; `trust_ratio` stops that.
"""

import math
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from torch import Tensor

from simultrans.trainers.policy.algorithm import PolicyAlgorithm, PolicyOptions, register_optimizer
from simultrans.trainers.policy.module import ActorModule, TensorBatch
from simultrans.trainers.policy.runner import Rollout

_IMITATE = "imitate"
_VALUE_WEIGHT = 0.5


def returns_to_go(rewards: np.ndarray, discount: float) -> np.ndarray:
    """[T, envs]. Rewards after an episode's end are zero."""
    returns = np.array(rewards, np.float32)
    for t in range(len(returns) - 2, -1, -1):
        returns[t] += discount * returns[t + 1]
    return returns


def group_advantages(returns: np.ndarray, repeats: int) -> np.ndarray:
    """Each episode's return less the mean of its sentence's others, which keeps it unbiased.
    The envs are the last axis."""
    groups = returns.reshape(-1, repeats)
    others = (groups.sum(axis=1, keepdims=True) - groups) / (repeats - 1)
    return (groups - others).reshape(returns.shape)


class PGLearner(TorchLearner):
    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        register_optimizer(self, module_id, config)

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: TensorBatch, fwd_out: TensorBatch
    ) -> Tensor:
        policy = torch.distributions.Categorical(logits=fwd_out[Columns.ACTION_DIST_INPUTS])
        if config.settings.baseline == "learned":
            values = fwd_out.get(Columns.VF_PREDS)
            if values is None:  # A user's own module may give them only when asked.
                values = self.module[module_id].unwrapped().compute_values(batch)
            surprise = batch[Columns.VALUE_TARGETS] - values
            # Centred: while the values lag the policy, every action would look bad at once, and
            # a few steps away from all that was tried can wreck it.
            advantages = (surprise - surprise.mean()).detach()
            value_loss = surprise.square().mean()
        else:
            advantages = batch[Columns.ADVANTAGES]
            value_loss = torch.zeros(())
        log_chances = policy.log_prob(batch[Columns.ACTIONS])
        if ratio := config.settings.trust_ratio:
            moved = (log_chances.detach() - batch[Columns.ACTION_LOGP]) * advantages.sign()
            advantages = advantages.masked_fill(moved >= math.log(ratio), 0)
        # Imitating the oracle is the same loss, with its every action counted as good.
        policy_loss = -(log_chances * torch.where(batch[_IMITATE], 1.0, advantages)).mean()
        entropy = policy.entropy().mean()
        losses = {"policy_loss": policy_loss, "vf_loss": value_loss, "entropy": entropy}
        self.metrics.log_dict(losses, key=module_id, window=1)
        return policy_loss + _VALUE_WEIGHT * value_loss - config.entropy_coeff * entropy


class SimulPGConfig(PolicyOptions, AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or SimulPG)
        self.entropy_coeff = 0.01

    def get_default_learner_class(self) -> type:
        return PGLearner

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(module_class=ActorModule)


class SimulPG(PolicyAlgorithm, Algorithm):
    learner_name = "pg"

    @classmethod
    def get_default_config(cls) -> SimulPGConfig:
        return SimulPGConfig()

    def training_step(self) -> None:
        config = self.config
        imitate = self.sampled < config.settings.warm_start
        repeats = (
            config.settings.episodes_per_sentence if config.settings.baseline == "group" else 1
        )
        parts = [self._columns(r, repeats, imitate) for r in self.collect(None, None, repeats)]
        if not parts:  # Every runner is being restarted.
            return
        count = sum(len(part[Columns.ACTIONS]) for part in parts)
        order = np.random.default_rng([config.seed or 0, self.sampled]).permutation(count)
        columns = {key: np.concatenate([part[key] for part in parts])[order] for key in parts[0]}
        with torch.no_grad():
            logits, _ = self.policy().network(torch.from_numpy(columns[Columns.OBS]))
        chances = logits.log_softmax(dim=1).numpy()
        columns[Columns.ACTION_LOGP] = chances[np.arange(count), columns[Columns.ACTIONS]]
        # One pass, in equal minibatches: each step counts once.
        minibatches = max(1, round(count / config.train_batch_size_per_learner))
        self.learn({DEFAULT_MODULE_ID: columns}, -(-count // minibatches), self.sampled)

    def _columns(self, rollout: Rollout, repeats: int, imitate: bool) -> dict[str, np.ndarray]:
        valid = rollout.valid
        returns = returns_to_go(
            rollout.rewards * self.config.settings.reward_scale, self.config.gamma
        )
        columns = {
            Columns.OBS: rollout.observations[:-1][valid].astype(np.float32),
            Columns.ACTIONS: rollout.labels[valid],
            Columns.VALUE_TARGETS: returns[valid],
            _IMITATE: np.full(valid.sum(), imitate),
        }
        if repeats > 1:
            columns[Columns.ADVANTAGES] = group_advantages(returns, repeats)[valid]
        return columns
