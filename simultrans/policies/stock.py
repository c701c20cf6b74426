"""What one of RLlib's own algorithms learnt on our envs, read from its checkpoint."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path
from typing import Self

from simultrans.errors import UserError
from simultrans.files import stored
from simultrans.models.networks import ModuleNetwork
from simultrans.models.policy import RL_MODULE, PolicyShape
from simultrans.nmt.model import ModelInfo
from simultrans.policies.features.observer import DEFAULT_LAG, Observer
from simultrans.policies.learned import LearnedPolicy

_MODULE = "learner_group/learner/rl_module/default_policy"


def is_rllib_checkpoint(path: Path) -> bool:
    return (path / _MODULE).is_dir()


class StockPolicy(LearnedPolicy):
    """Its checkpoint does not say which translator it saw, so it takes any that fits."""

    @classmethod
    def from_checkpoint(cls, path: Path, stand_in: ModelInfo) -> Self:
        """This unpickles. `stand_in` describes the translator until `over` is told the real one."""
        from ray.rllib.core.rl_module.rl_module import RLModule

        with stored(path):
            saved = pickle.loads((path / "class_and_ctor_args.pkl").read_bytes())
            (config,), _ = saved["ctor_args_and_kwargs"]
            module = RLModule.from_checkpoint(str((path / _MODULE).resolve()))
            task = dict(config["env_config"])
        if config.get("_env_to_module_connector") or config.get("_module_to_env_connector"):
            raise UserError(f"{path} was trained with connectors, which a policy here cannot run.")
        pacing = task.get("pacing", "read-write")
        usual = "thesis" if pacing == "thesis" else "scalars"
        if any(name in str(config["env"]) for name in ("SimulTransGrid", "SimulTransTalk")):
            usual = "live"
        task = {"features": usual, "ending": "model", "seed": config["seed"]} | task
        observer = Observer(stand_in, task["features"], task.get("phrases", False))
        (size,) = module.observation_space.shape
        shape = PolicyShape(
            vector_size=0, scalar_size=size, actions=observer.actions, layers=(), network=RL_MODULE
        )
        plain = {key: v for key, v in task.items() if isinstance(v, int | float | bool)}
        settings = plain | {key: task[key] for key in ("features", "ending")}
        learner = saved["class"].__name__.lower()
        policy = cls(
            ModuleNetwork(shape, module), observer, pacing, learner, {"settings": settings}
        )
        return policy.at_lag(DEFAULT_LAG) if observer.takes_lag else policy

    def over(self, info: ModelInfo) -> Self:
        policy = copy.copy(self)
        ending = self.training["settings"]["ending"]
        policy.observer = replace(self.observer, info=info.with_ending(ending))
        return policy

    def check_translator(self, info: ModelInfo, name: str) -> None:
        size = self.over(info).observer.size
        if size != self.network.shape.scalar_size:
            raise UserError(
                f"{name} takes {self.network.shape.scalar_size} values, and features="
                f"{self.observer.features} gives {size} over {info.name}. Use the model that it "
                "was trained over."
            )
