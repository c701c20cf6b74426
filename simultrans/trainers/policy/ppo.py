"""RLlib's PPO as it comes, with our optimiser, validation and export."""

from typing import Any

from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner

from simultrans.trainers.policy.algorithm import PolicyAlgorithm, PolicyOptions, register_optimizer


class SimulPPOLearner(PPOTorchLearner):
    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        register_optimizer(self, module_id, config)


class SimulPPOConfig(PolicyOptions, PPOConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or SimulPPO)

    def get_default_learner_class(self) -> type:
        return SimulPPOLearner


class SimulPPO(PolicyAlgorithm, PPO):
    learner_name = "ppo"

    @classmethod
    def get_default_config(cls) -> SimulPPOConfig:
        return SimulPPOConfig()
