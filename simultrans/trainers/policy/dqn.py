"""RLlib's DQN, fed from array rollouts and an array replay buffer.

The loss, the double-Q target and the target network's updates are RLlib's own.
"""

from typing import Any

import numpy as np
from ray.rllib.algorithms.dqn import DQN, DQNConfig
from ray.rllib.algorithms.dqn.torch.dqn_torch_learner import DQNTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID

from simultrans.trainers.policy.algorithm import PolicyAlgorithm, PolicyOptions, register_optimizer
from simultrans.trainers.policy.replay import ArrayReplay


class SimulDQNLearner(DQNTorchLearner):
    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        register_optimizer(self, module_id, config)


class SimulDQNConfig(PolicyOptions, DQNConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or SimulDQN)

    def get_default_learner_class(self) -> type:
        return SimulDQNLearner


class SimulDQN(PolicyAlgorithm, DQN):
    learner_name = "dqn"

    @classmethod
    def get_default_config(cls) -> SimulDQNConfig:
        return SimulDQNConfig()

    def setup(self, config: Any) -> None:
        super().setup(config)
        config = self.config
        capacity = config.replay_buffer_config["capacity"]
        size = config.observation_space.shape[0]
        # Checkpoints leave it out, so after a restore learning pauses until it has refilled.
        self.replay = ArrayReplay(capacity, size, config.n_step, config.gamma)
        self._updates_owed = 0.0

    def training_step(self) -> None:
        config = self.config
        before = self.sampled
        epsilon = float(np.interp(before, *np.transpose(config.epsilon)))
        for rollout in self.collect(config.rollout_fragment_length, epsilon):
            self.replay.add(rollout, config.settings.reward_scale)
        if len(self.replay) < max(config.num_steps_sampled_before_learning_starts, 1):
            return

        # Counted per sampled step, so the replay ratio does not shift with the number of runners.
        fresh = self.sampled - before
        size = config.train_batch_size_per_learner
        self._updates_owed += fresh * config.training_intensity / size
        rng = np.random.default_rng([config.seed or 0, before])
        # RLlib refreshes the target network only between calls, so there is one for each period.
        calls = -(-fresh // config.target_network_update_freq)
        for call in range(calls):
            if updates := int(self._updates_owed / (calls - call)):
                self._updates_owed -= updates
                timestep = min(
                    before + (call + 1) * config.target_network_update_freq, self.sampled
                )
                batch = self.replay.sample(updates * size, rng)
                self.learn({DEFAULT_MODULE_ID: batch}, size, timestep)
