"""Import paths of earlier releases, which users' programs and pickled checkpoints still hold.

Nothing inside the package uses them.
"""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

# Under `simultrans.`: the released module, and where its names are now.
MOVED = {
    "live.captions": "live.formats.captions",
    "live.glossary": "live.text.glossary",
    "live.segmenter": "live.segmentation.linear",
    "live.sentence_ends": "live.segmentation.punctuation",
    "streaming": "live",
    "streaming.arrivals": "live.formats.parsers",
    "streaming.boundaries": "live.segmentation.punctuation",
    "streaming.captions": "live.formats.captions",
    "streaming.dial": "policies.dial",
    "streaming.driver": "policies.driver",
    "streaming.features": "policies.features",
    "streaming.learned": "policies.learned",
    "streaming.live": "live.session",
    "streaming.machine": "policies.machine",
    "streaming.policies": "policies.rules",
    "streaming.segmenter": "live.segmentation.linear",
    "streaming.simuleval_agent": "live.simuleval_agent",
    "streaming.specs": "policies.specs",
    "trainers.configure": "trainers.policy.config",
    "trainers.dqn": "trainers.policy.dqn",
    "trainers.dual.loop": "trainers.dual.train",
    "trainers.epochs": "trainers.translation.epochs",
    "trainers.language": "trainers.translation.language_model",
    "trainers.module": "trainers.policy.module",
    "trainers.nmt_settings": "trainers.translation.settings",
    "trainers.pg": "trainers.policy.pg",
    "trainers.policy_algorithm": "trainers.policy.algorithm",
    "trainers.policy_loop": "trainers.policy.train",
    "trainers.policy_settings": "trainers.policy.settings",
    "trainers.ppo": "trainers.policy.ppo",
    "trainers.prefixes": "trainers.translation.prefixes",
    "trainers.replay": "trainers.policy.replay",
    "trainers.rl_settings": "trainers.settings",
    "trainers.runner": "trainers.policy.runner",
    "trainers.supervised": "trainers.translation.supervised",
}
_PACKAGE = "simultrans."


class MovedModules(MetaPathFinder, Loader):
    """Answers the import of a released path with a module that holds the moved one's names."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        old = name.removeprefix(_PACKAGE)
        if old == name or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=any(key.startswith(f"{old}.") for key in MOVED))

    def exec_module(self, module: ModuleType) -> None:
        moved = import_module(_PACKAGE + MOVED[module.__name__.removeprefix(_PACKAGE)])
        if not hasattr(module, "__path__"):
            vars(module).update({k: v for k, v in vars(moved).items() if not k.startswith("__")})


sys.meta_path.append(MovedModules())
