"""RLlib's PPO as it comes, with our validation and export."""

from ray.rllib.algorithms.ppo import PPO, PPOConfig

from simultrans.trainers.policy.algorithm import PolicyAlgorithm, PolicyOptions


class SimulPPOConfig(PolicyOptions, PPOConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class or SimulPPO)


class SimulPPO(PolicyAlgorithm, PPO):
    learner_name = "ppo"

    @classmethod
    def get_default_config(cls) -> SimulPPOConfig:
        return SimulPPOConfig()
