"""RLlib's DQN as it comes (its env runner, episodes, buffer and training step) on our network."""

from typing import Any

import torch
from ray.rllib.algorithms.dqn import DQN
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.utils.schedules.scheduler import Scheduler

from simultrans.trainers.policy.dqn import SimulDQN
from simultrans.trainers.policy.module import QModule, TensorBatch


class ExploringQModule(QModule):
    """The stock runner leaves exploration to the module."""

    def _forward_exploration(self, batch: TensorBatch, t: int = 0, **kwargs: Any) -> TensorBatch:
        epsilon = Scheduler(fixed_value_or_schedule=self.model_config["epsilon"]).update(t)
        best = self._forward(batch)[Columns.ACTIONS]
        random = torch.randint_like(best, self.network.shape.actions)
        return {Columns.ACTIONS: torch.where(torch.rand(len(best)) < epsilon, random, best)}


class StockDQN(SimulDQN):
    """Only validation is ours, so that both are scored alike."""

    training_step = DQN.training_step


def stock_config(config: Any, vectorise: str) -> Any:
    config.algo_class = StockDQN
    config.env_runner_cls = None
    config.rl_module(rl_module_spec=RLModuleSpec(module_class=ExploringQModule))
    # RLlib counts the driver as a runner, and so would train more often than it is asked to.
    config.training_intensity *= config.num_env_runners / (config.num_env_runners + 1)
    if vectorise == "sync":
        del config.env_config["autoreset"]
    return config.env_runners(gym_env_vectorize_mode=vectorise)
