"""RLlib's checkpoints are pickles, which name each class by the module that held it then."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A module that a stored pickle names, and the module that holds its classes now.
_MOVED = {
    "simultrans.live.talks": "simultrans.offline.talks",
    "simultrans.policies.hearing": "simultrans.policies.stability",
    "simultrans.trainers.dqn": "simultrans.trainers.policy.dqn",
    "simultrans.trainers.module": "simultrans.trainers.policy.module",
    "simultrans.trainers.pg": "simultrans.trainers.policy.pg",
    "simultrans.trainers.ppo": "simultrans.trainers.policy.ppo",
    "simultrans.trainers.runner": "simultrans.trainers.policy.runner",
}
_RENAMED = {"Stability": "Hearing"}  # A class, and the name that a stored pickle has for it.


class _MovedClasses(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        for name, value in vars(import_module(_MOVED[module.__name__])).items():
            if isinstance(value, type):
                setattr(module, _RENAMED.get(name, name), value)


def find_moved_classes() -> None:
    sys.meta_path.append(_MovedClasses())


def policy_config(config: dict[str, Any], defaults: Any) -> dict[str, Any]:
    """A config that names no ending had closed ones. The first release's had some settings as
    attributes, and no `settings`."""
    env = config.get("env_config") or {}
    if "pacing" in env and "ending" not in env:
        config = config | {"env_config": env | {"ending": "closed"}}
    if "optimizer_name" not in config:
        return config
    rest = dict(config)
    keys = ("reward_scale", "warm_start", "baseline", "episodes_per_sentence")
    settings = {key: rest.pop(key) for key in keys if key in rest}
    settings["optimizer"] = rest.pop("optimizer_name")
    return rest | {"settings": defaults.model_copy(update=settings)}
